import type { VNode } from 'preact'
import type { Health } from '../src/admin/health.js'
import type { Json } from './api.js'
import { plural } from './format.js'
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
        Store {WORDS[store.state]} · {store.name}
      </Badge>
      <Badge tone={TONES[ledger.state]}>Ledger {WORDS[ledger.state]}</Badge>
    </>
  )
}

export function HealthNotices({ health: { store, ledger } }: Props): VNode {
  return (
    <>
      {store.state === 'down' && (
        <Notice tone="bad">
          <strong>The store is unreachable.</strong>{' '}
          {store.downSince && (
            <>
              It stopped answering <Time at={store.downSince} />.{' '}
            </>
          )}
          Usage cannot be read or changed, and requests follow the outage policy. This process is
          keeping {plural(store.buffered, 'charge')} for its return.
        </Notice>
      )}
      {store.state === 'refused' && (
        <Notice tone="bad">
          <strong>The store refuses this app.</strong> Run <code>node ace quotas:doctor</code> to
          see why. Requests follow the outage policy, and this process is keeping{' '}
          {plural(store.buffered, 'charge')} until it is let in again.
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
      {store.problems.map((problem) => (
        <Notice key={problem} tone="warn">
          {problem}
        </Notice>
      ))}
    </>
  )
}
