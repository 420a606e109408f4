import { StoreFault, StoreRefusal } from '../core/errors.js'
import { withTimeout } from '../core/timeout.js'
import type { DeliveryCounts } from '../delivery/set_aside.js'
import type { Lists } from '../monitoring/lists.js'
import type { AdminParts } from './admin.js'
import { storeReach } from './reach.js'

/**
 * Waiting fixes neither of the last two. `refused`: the server will not serve this process, as with
 * a wrong password. `faulty`: it fails the calls, as with a missing table.
 */
type State = 'up' | 'down' | 'refused' | 'faulty'

/** It holds no text from a server, so it is safe in a response. */
export type Health = {
  store: {
    name: string
    state: State
    /** Only while it is `down`: some nodes of the cluster still answer. */
    partly?: true
    downSince: Date | null
    /** How many operations and sums this process keeps for the store. A sum can be many calls. */
    buffered: number
    problems: string[]
  }
  ledger: { state: State | 'off' }
  /** Only with a destination, and while the ledger answers. */
  deliveries?: DeliveryCounts
}

/** `causes` can hold text from a server, so only commands show them. */
export type Inspection = {
  health: Health
  lists: Lists | undefined
  causes: { store?: Error; ledger?: Error }
}

function stateAfter(error: Error | undefined): State {
  if (error instanceof StoreRefusal) return 'refused'
  return error instanceof StoreFault ? 'faulty' : error ? 'down' : 'up'
}

export async function markDown(
  parts: Pick<AdminParts, 'client'>,
  { store }: Health
): Promise<void> {
  store.state = 'down'
  if ((await storeReach(parts)) === 'some') store.partly = true
}

/** Asks the store and the ledger, each within its deadline. Reading the watchlist is the probe. */
export async function inspect(
  parts: Pick<AdminParts, 'client' | 'outageLog' | 'observer' | 'ledger' | 'deliveries'>,
  startsLists: boolean = false
): Promise<Inspection> {
  const { client, outageLog, observer, ledger, deliveries } = parts
  const causes: Inspection['causes'] = {}
  const [lists, , counts] = await Promise.all([
    observer.watchlist.read(startsLists).catch((error) => void (causes.store = error)),
    ledger?.check().catch((error) => void (causes.ledger = error)),
    deliveries?.counts().catch((error) => void (causes.ledger ??= error)),
  ])

  causes.store ??= [...client.breakers.values()]
    .map(({ failure }) => failure)
    .find((failure) => failure instanceof StoreRefusal)

  const { store } = client
  const { downSince, size: buffered } = outageLog
  const state = causes.store || (lists && !downSince) ? stateAfter(causes.store) : 'down'
  // A flush also fails when the store is down, which says nothing about the ledger.
  if (state === 'up') causes.ledger ??= ledger?.failure
  const diagnosis = state === 'up' && store.diagnose?.()
  const health: Health = {
    store: {
      name: store.dependency,
      state,
      downSince: downSince ? new Date(downSince) : null,
      buffered,
      problems: diagnosis ? await withTimeout(diagnosis, 1000, 'The store').catch(() => []) : [],
    },
    ledger: { state: ledger ? stateAfter(causes.ledger) : 'off' },
    ...(counts && { deliveries: counts }),
  }
  if (state === 'down') await markDown(parts, health)
  return { causes, lists: causes.store ? undefined : lists, health }
}
