import { watch } from '../../src/format1/conversion.js'
import { move, startAfresh, type MoveOptions } from '../../src/moving/move.js'
import { findMistake } from '../../src/service/store_check.js'
import { open, type Options } from '../ledger/setup.js'

watch.duration = 0

const limit = 100
export const QUOTAS = {
  credits: { mode: 'billing-period', limit, rollover: { periods: 2 }, lowBalance: [90] },
  images: { mode: 'billing-period', limit: 0, draws: { from: 'credits', cost: 7, per: 3 } },
  users: { mode: 'billing-period', limit, distinct: 'user' },
  hourly: { mode: 'fixed-window', window: 'hour', limit },
  sliding: { mode: 'sliding-window', window: 'hour', limit },
  log: { mode: 'sliding-log', window: 'hour', limit },
  bucket: { mode: 'token-bucket', window: 'hour', limit },
  leaky: { mode: 'leaky-bucket', window: 'hour', limit },
  jobs: { mode: 'concurrency', limit },
}

export const openApp = (options: Options) => open({ quotas: QUOTAS, ...options })

export type App = Awaited<ReturnType<typeof openApp>>

/** Runs `work` in a process of its own, as it were. */
export async function withApp<T>(options: Options, work: (app: App) => Promise<T>) {
  const app = await openApp(options)
  try {
    return await work(app)
  } finally {
    await app.components.close()
  }
}

const asTarget = ({ store, components, clock }: App) => ({
  store,
  service: components,
  ledger: components.environment.ledger?.database,
  now: () => clock.time,
})

export function runMove(from: Options, to: Options, options?: MoveOptions) {
  const openService = async () => (await openApp(from)).components
  return withApp({ ...from, sql: undefined }, ({ store }) =>
    withApp(to, (app) => move({ store, openService }, asTarget(app), options))
  )
}

export const runAfresh = (to: Options) => withApp(to, (app) => startAfresh(asTarget(app)))

export const findChange = (options: Options) =>
  withApp(options, async ({ components }) => (await findMistake(components))?.message)
