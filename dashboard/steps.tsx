// History as a table, which needs no mouse.
import type { ComponentChildren, VNode } from 'preact'
import type { HistoryPoint } from '../src/core/types.js'
import type { Json } from './api.js'
import { count, inZone } from './format.js'

type Point = Json<HistoryPoint>

/** A step can have a thousand values. The download has them all. */
const MOST_PARTS = 8

export function total(points: Point[]): number {
  return points.reduce((sum, { amount }) => sum + amount, 0)
}

function grouped(points: Point[], keyOf: (point: Point) => string): Point[][] {
  const groups = new Map<string, Point[]>()
  for (const point of points) {
    const key = keyOf(point)
    ;(groups.get(key) ?? groups.set(key, []).get(key)!).push(point)
  }
  return [...groups.values()]
}

/** A user's text is quoted, so that it cannot pass for one of the other two. */
function valueOf({ dimensions = {}, other }: Point): string {
  const [value] = Object.values(dimensions)
  return other ? 'Not itemised' : value === null ? 'No value' : `“${value}”`
}

function Row({ points, children }: { points: Point[]; children: ComponentChildren }): VNode {
  const parts = points[0]?.dimensions
    ? grouped(points, valueOf).sort((a, b) => total(b) - total(a))
    : []
  const rest = parts.slice(MOST_PARTS)
  return (
    <tr>
      <th scope="row">{children}</th>
      <td>
        {count(total(points))}
        {parts.slice(0, MOST_PARTS).map((part) => (
          <small>
            <bdi>{valueOf(part[0])}</bdi>: {count(total(part))}
          </small>
        ))}
        {rest.length > 0 && (
          <small>
            {count(rest.length)} more: {count(total(rest.flat()))}
          </small>
        )}
      </td>
    </tr>
  )
}

export function Steps(props: {
  points: Point[]
  step: 'day' | 'hour'
  onOpen?: (start: number) => void
}): VNode {
  const { points, step, onOpen } = props
  const spell = (start: string): string =>
    inZone(start, { dateStyle: 'medium', timeStyle: step === 'hour' ? 'short' : undefined })
  return (
    <table class="numbers steps">
      <thead>
        <tr>
          <th>{step === 'day' ? 'Day' : 'Hour'} (UTC)</th>
          <th>Usage</th>
        </tr>
      </thead>
      <tbody>
        <Row points={points}>In all</Row>
        {grouped(points, ({ start }) => start).map((own) => {
          const [{ start }] = own
          return (
            <Row key={start} points={own}>
              {onOpen ? (
                <button class="link" onClick={() => onOpen(Date.parse(start))}>
                  {spell(start)}
                </button>
              ) : (
                spell(start)
              )}
            </Row>
          )
        })}
      </tbody>
    </table>
  )
}
