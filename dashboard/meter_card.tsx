import type { ComponentChildren, VNode } from 'preact'
import type { Meter, PlanTable } from './api.js'
import { count } from './format.js'
import { Badge, Bar, Time, meterTone } from './parts.js'

const STATES = { spent: 'At its limit', refusing: 'Refusing', blocked: 'Blocked' }

export function MeterCard(props: {
  meter: Meter
  table: PlanTable
  children?: ComponentChildren
}): VNode {
  const { meter, table } = props
  const { quota, state, remaining, held, credits, overage, resetAt, freesAt, limit, used } = meter
  const description = table.quotas.find(({ name }) => name === quota)
  const periodic = description?.resets
  const excluded = limit === 0 && used + credits === 0
  const facts: [string, ComponentChildren][] = [
    ['Remaining', count(remaining)],
    ['Held', held > 0 && count(held)],
    ['Credits', credits > 0 && count(credits)],
    ['Over the limit', overage > 0 && count(overage)],
    freesAt
      ? ['Frees', <Time at={freesAt} />]
      : [periodic ? 'Resets' : 'Next falls', resetAt && <Time at={resetAt} />],
  ]

  return (
    <article class="panel card" aria-label={quota}>
      <header>
        <div>
          <h2>{quota}</h2>
          <span class="muted">{description?.counts}</span>
        </div>
        {excluded ? (
          <Badge>Not in the plan</Badge>
        ) : (
          state !== 'ok' && <Badge tone={meterTone(meter)}>{STATES[state]}</Badge>
        )}
      </header>
      <Bar meter={meter} />
      <dl>
        {facts.map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            )
        )}
      </dl>
      {props.children && <div class="actions">{props.children}</div>}
    </article>
  )
}
