import type { ComponentChildren, VNode } from 'preact'
import { described, labelOf } from './account.js'
import type { Meter, PlanTable } from './api.js'
import { count } from './format.js'
import { Badge, Bar, Facts, Time, meterTone } from './parts.js'

const STATES = { spent: 'At its limit', refusing: 'Refusing', blocked: 'Blocked' }

export function MeterCard(props: {
  meter: Meter
  table: PlanTable
  /** For a pool, the meters of the quotas that draw on it. */
  drawnBy?: Meter[]
  children?: ComponentChildren
}): VNode {
  const { meter, table, drawnBy = [] } = props
  const { quota, state, remaining, held, credits, overage, resetAt, freesAt, limit, used } = meter
  const { label, unit } = meter
  const description = described(table, quota)
  const pool = description?.drawsOn && labelOf(table, description.drawsOn)
  const periodic = description?.resets
  const excluded = !pool && limit === 0 && used + credits === 0
  // With nothing of its own left, such a quota is as full as its pool.
  const isPaidByPool = pool && state === 'spent'
  const drawn = drawnBy.map((one) => (
    <div key={one.quota}>
      {one.label}: {count(one.used)} used
    </div>
  ))
  const facts: [string, ComponentChildren][] = [
    ['Remaining', !isPaidByPool && count(remaining)],
    ['Held', held > 0 && count(held)],
    ['Credits', credits > 0 && count(credits)],
    ['Over the limit', overage > 0 && count(overage)],
    freesAt
      ? ['Frees', <Time at={freesAt} full />]
      : [periodic ? 'Resets' : 'Next falls', resetAt && <Time at={resetAt} full />],
    ['Draws on', pool],
    ['Drawn on by', drawn.length > 0 && drawn],
  ]

  return (
    <article class="panel card" aria-label={label}>
      <header>
        <div>
          <h2>{label}</h2>
          <span class="muted">{description?.counts}</span>
        </div>
        {excluded ? (
          <Badge>Not in the plan</Badge>
        ) : (
          state !== 'ok' && !isPaidByPool && <Badge tone={meterTone(meter)}>{STATES[state]}</Badge>
        )}
      </header>
      {pool && limit === 0 ? (
        <p>
          {count(used)} {unit} used
        </p>
      ) : (
        <Bar meter={meter} />
      )}
      <Facts facts={facts} />
      {props.children && <div class="actions">{props.children}</div>}
    </article>
  )
}
