import { randomUUID } from 'node:crypto'
import type { AnyTenant, Limit, QuotaDefinition } from '../../core/types.js'
import type { QuotaStore } from '../../stores/contract.js'
import { createHarness, type Harness } from '../harness.js'

export type CreateStore = (now: () => number) => QuotaStore | Promise<QuotaStore>

/** What one case works with. Its tenant is new, so cases can share a server. */
export type Scene = Harness & {
  store: QuotaStore
  /** Set `limits` or `period` on it to change its plan or subscription. */
  tenant: AnyTenant
  advance(ms: number): void
  setTime(iso: string): void
}

export type Case = {
  name: string
  quotas: Record<string, QuotaDefinition & { limit: Limit }>
  run(scene: Scene): Promise<void>
}

export async function play({ quotas, run }: Case, createStore: CreateStore): Promise<void> {
  let time = Date.parse('2031-01-15T12:00:00Z')
  const now = (): number => time
  const store = await createStore(now)
  const harness = createHarness(store, {
    clock: { now },
    resilience: { timeout: 20_000 },
    plans: {
      defaultPlan: 'only',
      definitions: { only: { limits: {} } },
      getLimits: (tenant) => tenant.limits,
      getBillingPeriod: (tenant) => tenant.period,
    },
    quotas,
    subjects: { user: () => null },
  })

  try {
    await run({
      ...harness,
      store,
      tenant: { id: randomUUID() },
      advance: (ms) => void (time += ms),
      setTime: (iso) => void (time = Date.parse(iso)),
    })
  } finally {
    await harness.components.close()
  }
}

export function times<T>(count: number, call: (index: number) => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => call(index)))
}

/** Sends the calls at once, and says how many were admitted. */
export async function admitted(
  count: number,
  call: () => Promise<{ allowed: boolean }>
): Promise<number> {
  const decisions = await times(count, call)
  return decisions.filter(({ allowed }) => allowed).length
}

export const EXCEEDED = { code: 'E_TENANT_QUOTA_EXCEEDED', status: 429 }
