import { StoreFault } from '../core/errors.js'
import { withTimeout } from '../core/timeout.js'
import type { Lists } from '../monitoring/watchlist.js'
import type { AdminParts } from './admin.js'

/** `faulty`: the server answers with an error that waiting will not fix, such as a missing table. */
type State = 'up' | 'down' | 'faulty'

/** It holds no text from a server, so it is safe in a response. */
export type Health = {
  store: {
    name: string
    state: State
    downSince: Date | null
    /** Calls and sums that this process keeps until the store is back. */
    buffered: number
    problems: string[]
  }
  ledger: { state: State | 'off' }
}

/** `causes` are for an operator's terminal. */
export type Inspection = {
  health: Health
  lists: Lists
  causes: { store?: Error; ledger?: Error }
}

function stateAfter(error: Error | undefined): State {
  return error instanceof StoreFault ? 'faulty' : error ? 'down' : 'up'
}

/** Asks the store and the ledger, each within its deadline. Reading the watchlist is the probe. */
export async function inspect({
  client,
  outageLog,
  observer,
  ledger,
}: AdminParts): Promise<Inspection> {
  const causes: Inspection['causes'] = {}
  const [lists] = await Promise.all([
    observer.watchlist.read().catch((error) => void (causes.store = error)),
    ledger?.check().catch((error) => void (causes.ledger = error)),
  ])

  const { store } = client
  const { downSince, size: buffered } = outageLog
  const state = causes.store || (lists && !downSince) ? stateAfter(causes.store) : 'down'
  // A flush reads from the store, so it fails in the store's outage too.
  if (state === 'up') causes.ledger ??= ledger?.failure
  const diagnosis = state === 'up' && store.diagnose?.()
  return {
    causes,
    lists: lists ?? { nearest: [], refused: [] },
    health: {
      store: {
        name: store.dependency,
        state,
        downSince: downSince ? new Date(downSince) : null,
        buffered,
        problems: diagnosis ? await withTimeout(diagnosis, 1000, 'The store').catch(() => []) : [],
      },
      ledger: { state: ledger ? stateAfter(causes.ledger) : 'off' },
    },
  }
}
