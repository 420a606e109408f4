import type { VNode } from 'preact'
import type { Health } from '../src/admin/health.js'
import type { Json, PlanTable } from './api.js'
import { plural } from './format.js'
import { linkTo } from './navigation.js'
import { Badge, Notice, Time } from './parts.js'

type Props = { health: Json<Health> }

const TONES = { up: 'good', down: 'bad', refused: 'bad', faulty: 'bad', off: 'plain' } as const
const WORDS = {
  up: 'up',
  down: 'unreachable',
  refused: 'denies access',
  faulty: 'not set up',
  off: 'off',
}

export function HealthBadges({ health: { store, ledger } }: Props): VNode {
  return (
    <>
      <Badge tone={TONES[store.state]}>
        Store {store.partly && 'partly '}
        {WORDS[store.state]} · {store.name}
      </Badge>
      <Badge tone={TONES[ledger.state]}>Ledger {WORDS[ledger.state]}</Badge>
    </>
  )
}

/** What the outage means for customers. */
function Service({ health: { store }, table }: Props & { table: PlanTable }): VNode {
  const closed = table.quotas.filter(({ onOutage }) => onOutage === 'fail-closed')
  const whom = store.partly ? 'Its customers' : 'Customers'
  if (closed.length === table.quotas.length)
    return <>{whom} are not being served: each call that needs a quota gets a 503.</>
  return (
    <>
      {whom} are still being served
      {closed.length > 0 &&
        `, except that calls that need ${closed.map(({ label }) => label).join(' or ')} get a 503`}
      . Each process counts by itself
      {store.buffered > 0 ? ', and this one has usage waiting for the store.' : ' meanwhile.'}
    </>
  )
}

export function HealthNotices({ health, table }: Props & { table: PlanTable }): VNode {
  const { store, ledger, deliveries } = health
  return (
    <>
      {store.state === 'down' && (
        <Notice tone="bad">
          <strong>{store.partly ? 'Part of the store' : 'The store'} is unreachable.</strong>{' '}
          {store.downSince && (
            <>
              It stopped answering <Time at={store.downSince} />.{' '}
            </>
          )}
          Usage there cannot be read or changed. <Service health={health} table={table} />
        </Notice>
      )}
      {store.state === 'refused' && (
        <Notice tone="bad">
          <strong>The store refuses this app.</strong> Run <code>node ace quotas:doctor</code> to
          see why. <Service health={health} table={table} />
        </Notice>
      )}
      {ledger.state === 'refused' && (
        <Notice tone="bad">
          <strong>The ledger's database refuses this app.</strong> Usage waits in the store. Run{' '}
          <code>node ace quotas:doctor</code> to see why.
        </Notice>
      )}
      {(store.state === 'faulty' || ledger.state === 'faulty') && (
        <Notice tone="bad">
          <strong>The {store.state === 'faulty' ? 'store' : 'ledger'} is not set up.</strong> Run{' '}
          <code>node ace quotas:doctor</code> to see why.
        </Notice>
      )}
      {ledger.state === 'down' && (
        <Notice tone="bad">
          <strong>The ledger is unreachable.</strong> Usage waits in the store. History, resets and
          grants need it back.
        </Notice>
      )}
      {!!deliveries?.setAside && (
        <Notice tone="warn">
          <a href={linkTo('deliveries')}>{plural(deliveries.setAside, 'change')} of usage</a> could
          not be delivered for billing.
        </Notice>
      )}
      {store.problems.map((problem) => (
        <Notice key={problem} tone="warn">
          {problem}
        </Notice>
      ))}
    </>
  )
}
