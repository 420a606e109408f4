import type { VNode } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import UPlot from 'uplot'
import type { HistoryPoint } from '../src/core/types.js'
import { DAY, HOUR, floorTo } from '../src/core/windows/duration.js'
import type { Described } from './account.js'
import { tenantPath, useData, type Json } from './api.js'
import { count, inZone } from './format.js'
import { Empty, Loaded, Panel } from './parts.js'
import { Steps } from './steps.js'

const RANGES = {
  hour: {
    label: 'Last 48 hours',
    length: HOUR,
    steps: 48,
    time: { hour: '2-digit', minute: '2-digit' },
  },
  day: { label: 'Last 30 days', length: DAY, steps: 30, time: {} },
} as const
const HEIGHT = 200

type Step = keyof typeof RANGES

/** Fills in the steps with no usage, which the ledger leaves out. */
function toSeries(points: Json<HistoryPoint>[], step: Step): [number[], number[]] {
  const { length, steps } = RANGES[step]
  const amounts = new Map(points.map(({ start, amount }) => [Date.parse(start), amount]))
  const last = Math.max(floorTo(Date.now(), length), ...amounts.keys())
  const times = Array.from({ length: steps }, (_, index) => last - (steps - 1 - index) * length)
  return [times, times.map((time) => amounts.get(time) ?? 0)]
}

function chartOptions(element: HTMLElement, quota: string, step: Step): UPlot.Options {
  const { length, time } = RANGES[step]
  const style = (): CSSStyleDeclaration => getComputedStyle(element)
  const date = { month: 'short', day: 'numeric' } as const
  const axis = { stroke: () => style().color, font: '12px system-ui', ticks: { show: false } }
  const fill = (): string => style().caretColor

  return {
    width: element.clientWidth,
    height: HEIGHT,
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: {
      x: { time: false, range: (_, min, max) => [min - length / 2, max + length / 2] },
      y: { range: (_, min, max) => [Math.min(0, min), Math.max(5, max * 1.1)] },
    },
    axes: [
      {
        ...axis,
        size: 30,
        space: 64,
        grid: { show: false },
        incrs: [1, 2, 3, 6, 12, 24].map((steps) => steps * length),
        values: (_, times) => times.map((at) => inZone(at, at % DAY ? time : date)),
      },
      {
        ...axis,
        size: 44,
        grid: { stroke: () => style().borderColor, width: 1 },
        values: (_, values) => values.map((n) => n.toLocaleString('en', { notation: 'compact' })),
      },
    ],
    series: [
      { label: 'UTC', value: (_, at) => (at === null ? '–' : inZone(at, { ...date, ...time })) },
      {
        label: quota,
        fill,
        width: 0,
        points: { show: false },
        paths: UPlot.paths.bars!({ size: [0.7, 40] }),
        value: (_, amount) => (amount === null ? '–' : count(amount)),
      },
    ],
  }
}

function Chart(props: { points: Json<HistoryPoint>[]; quota: string; step: Step }): VNode {
  const { points, quota, step } = props
  const box = useRef<HTMLDivElement>(null)
  const series = toSeries(points, step)

  useEffect(() => {
    const element = box.current!
    const plot = new UPlot(chartOptions(element, quota, step), series, element)
    const size = new ResizeObserver(() =>
      plot.setSize({ width: element.clientWidth, height: HEIGHT })
    )
    const scheme = matchMedia('(prefers-color-scheme: dark)')
    size.observe(element)
    scheme.onchange = () => plot.redraw()
    return () => {
      size.disconnect()
      scheme.onchange = null
      plot.destroy()
    }
  }, [String(series), quota])

  const total = series[1].reduce((sum, amount) => sum + amount)
  return (
    <figure>
      <figcaption class="muted">
        {count(total)} in all, and {count(Math.max(...series[1]))} in the busiest {step} (UTC). This
        range is not a period, so it is not what is billed.
      </figcaption>
      <div class="chart" ref={box} role="img" aria-label={`${quota} by ${step}`} />
      <details>
        <summary>Show as a table</summary>
        <Steps
          points={points.filter(({ start }) => Date.parse(start) >= series[0][0])}
          step={step}
        />
      </details>
    </figure>
  )
}

export function History({ id, quota }: { id: string; quota: Described }): VNode {
  const [step, setStep] = useState<Step>('day')
  const history = useData<HistoryPoint[]>(
    tenantPath(id, '/quotas/history', { quota: quota.name, step })
  )
  const tools = (
    <div class="actions">
      <select
        aria-label="Range"
        value={step}
        onChange={(e) => setStep(e.currentTarget.value as Step)}
      >
        {Object.entries(RANGES).map(([name, { label }]) => (
          <option key={name} value={name}>
            {label}
          </option>
        ))}
      </select>
    </div>
  )
  return (
    <Panel title={`Recent ${quota.label}`} tools={tools}>
      <Loaded from={history}>
        {(points) =>
          points.length > 0 ? (
            <Chart points={points} quota={quota.label} step={step} />
          ) : (
            <Empty>The ledger has no {quota.label} usage in this range.</Empty>
          )
        }
      </Loaded>
    </Panel>
  )
}
