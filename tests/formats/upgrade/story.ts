// What the tenants do on release 0.1, and what both releases are then asked about them.
const HOUR = 3_600_000
const NOW = Date.parse('2031-01-15T12:30:00Z')
const AT_ONCE = 250

const user = { subjects: { user: 'a:b' } }
const lease = { lease: '3 hours' }

export const CONFIG = {
  plans: {
    defaultPlan: 'only',
    definitions: { only: { limits: { plain: 100 } } },
    getLimits: (tenant: any) => tenant.limits,
    getBillingPeriod: (tenant: any) => tenant.period,
  },
  // Redis expires keys by the real clock, so no window is shorter than the run.
  quotas: {
    calls: { mode: 'fixed-window', window: 'month', limit: 100, grace: 0.5 },
    tokens: { mode: 'billing-period', limit: 100 },
    daily: { mode: 'rolling-day', limit: 100 },
    seats: { mode: 'snapshot', limit: 100 },
    hourly: { mode: 'fixed-window', window: 'hour', limit: 100 },
    perUser: { mode: 'sliding-window', window: 'hour', per: 'user', limit: 100 },
    log: { mode: 'sliding-log', window: 'hour', limit: 10, blockFor: '2 hours' },
    burst: { mode: 'token-bucket', window: 'day', limit: 50 },
    drip: { mode: 'leaky-bucket', window: 'day', limit: 50 },
    jobs: { mode: 'concurrency', limit: 5 },
    everyone: { mode: 'fixed-window', window: 'month', per: 'global', limit: 1e9 },
  },
  subjects: { user: () => null },
}

/** `n` varies the amounts, and `ids` has what the app kept of the tenant's calls. */
type Step = (quotas: any, tenant: any, n: number, ids: Record<string, string>) => Promise<unknown>

type Part = {
  /** Before the last flush, and after it. */
  early?: Step
  late?: Step
  /** After the upgrade. Both releases must give the same answers. */
  after?: Step
}

const replay = async (quotas: any, tenant: any, charges: object) => {
  const decision = await quotas.attempt(tenant, charges, { idempotencyKey: 'job' })
  return [decision.allowed, decision.replayed, decision.statuses.map(figuresOf)]
}

const PARTS: Record<string, Part> = {
  'overage': {
    early: (q, t, n) => q.track(t, 'calls', 80 + n),
    late: async (q, t, _, ids) => (ids.a = (await q.attempt(t, { calls: 7 })).id),
    after: async (q, t, _, ids) => [await q.refund(ids.a), await q.track(t, 'calls', 2)],
  },
  'open credits': {
    async early(q, t, n) {
      await q.grant(t, 'calls', 60, { id: 'pack', expiresAt: new Date(NOW + 100 * HOUR) })
      await q.consume(t, 'calls', 60 + n)
    },
    late: async (q, t, _, ids) => {
      ids.a = (await q.attempt(t, { calls: 20 }, { idempotencyKey: 'job' })).id
    },
    after: async (q, t, _, ids) => [
      await replay(q, t, { calls: 20 }),
      await q.grant(t, 'calls', 60, { id: 'pack' }),
      await q.refund(ids.a),
      await q.refund(ids.a),
    ],
  },
  'spent credits': {
    early: (q, t) => q.grant(t, 'tokens', 30, { id: 7 }),
    async late(q, t, _, ids) {
      await q.consume(t, 'tokens', 95)
      ids.a = (await q.attempt(t, { tokens: 35 })).id
    },
    after: async (q, t, _, ids) => [await q.refund(ids.a), await q.revoke(t, 'tokens', 7)],
  },
  'revoked credits': {
    async early(q, t, _, ids) {
      await q.grant(t, 'calls', 40, { id: 'gone' })
      ids.a = (await q.attempt(t, { calls: 110 })).id
      await q.revoke(t, 'calls', 'gone')
    },
    after: async (q, _t, _, ids) => q.refund(ids.a),
  },
  'two grants': {
    async early(q, t, _, ids) {
      await q.grant(t, 'daily', 10, { id: 'first: é', expiresAt: new Date(NOW + 50 * HOUR) })
      await q.grant(t, 'daily', 50, { id: 'second' })
      ids.a = (await q.attempt(t, { daily: 125 })).id
    },
    after: async (q, t, _, ids) => [await q.refund(ids.a), await q.revoke(t, 'daily', 'first: é')],
  },
  'credits before a reset': {
    async early(q, t, _, ids) {
      await q.grant(t, 'tokens', 50, { id: 'pack' })
      ids.a = (await q.attempt(t, { tokens: 120 })).id
      await q.reset(t)
    },
    late: (q, t, n) => q.consume(t, 'tokens', n),
    after: (q, _t, _, ids) => q.refund(ids.a),
  },
  'one hold': {
    early: (q, t, n) => q.consume(t, 'tokens', n),
    late: async (q, t, _, ids) => (ids.a = (await q.reserve(t, { tokens: 40 }, lease)).id),
    after: async (q, _t, n, ids) => [await q.commit(ids.a, { tokens: n }), await q.commit(ids.a)],
  },
  'several holds': {
    async late(q, t, _, ids) {
      for (const name of 'abc') ids[name] = (await q.reserve(t, { tokens: 9, jobs: 1 }, lease)).id
    },
    after: async (q, _t, _, ids) => [
      await q.commit(ids.a),
      await q.release(ids.b),
      await q.extend(ids.c, '4 hours'),
    ],
  },
  'block': {
    early: (q, t) => q.consume(t, 'log', 6),
    async late(q, t) {
      await q.consume(t, 'log', 3)
      await q.attempt(t, { log: 2 })
    },
    after: async (q, t) => (await q.attempt(t, { log: 1 })).retryAfter,
  },
  'reset': {
    async early(q, t, n, ids) {
      await q.track(t, 'calls', 90 + n)
      await q.reset(t, 'calls', { actor: 'support' })
      ids.a = (await q.attempt(t, { calls: 5 })).id
    },
    late: (q, t, n) => q.track(t, 'calls', 70 + n),
    after: (q, _t, _, ids) => q.refund(ids.a),
  },
  'subjects': {
    early: (q, t, n) => q.attempt(t, { perUser: n, hourly: n }, user),
    async late(q, t, _, ids) {
      await q.consume(t, 'perUser', 3, { subjects: { user: 'other' } })
      ids.a = (await q.attempt(t, { perUser: 4, hourly: 5 }, user)).id
    },
    after: (q, _t, _, ids) => q.refund(ids.a),
  },
  'buckets': {
    early: (q, t, n) => q.attempt(t, { burst: n, drip: n }),
    late: async (q, t, _, ids) => (ids.a = (await q.attempt(t, { burst: 2, drip: 1 })).id),
    after: (q, _t, _, ids) => q.refund(ids.a),
  },
  'rolling day': {
    early: (q, t, n) => Promise.all([q.track(t, 'daily', 70 + n), q.track(t, 'plain', n)]),
    late: async (q, t, _, ids) => (ids.a = (await q.attempt(t, { daily: 6, plain: 4 })).id),
    after: async (q, t, _, ids) => [await q.refund(ids.a), await q.track(t, 'daily', 3)],
  },
  'levels': {
    early: (q, t, n) => q.consume(t, 'seats', n + 1),
    late: (q, t) => q.free(t, 'seats', 1, { idempotencyKey: 'left' }),
    after: (q, t) => q.free(t, 'seats', 1, { idempotencyKey: 'left' }),
  },
  'global': {
    async late(q, t, n, ids) {
      ids.a = (await q.attempt(t, { calls: n, everyone: 1 }, { idempotencyKey: 'job' })).id
      ids.b = (await q.attempt(t, { tokens: 1 })).id
      await q.refund(ids.b)
    },
    after: async (q, t, n, ids) => [
      (await replay(q, t, { calls: n, everyone: 1 })).slice(0, 2),
      await q.refund(ids.a),
      await q.refund(ids.b),
    ],
  },
  'last month': {
    after: (q, _t, _, ids) => q.refund(ids.december),
  },
}

function figuresOf({ quota, limit, used, held, remaining, credits, overage, ...times }: any) {
  const [resetAt, blockedUntil] = [times.resetAt, times.blockedUntil].map(Number)
  return [quota, limit, used, held, remaining, credits, overage, resetAt, blockedUntil || 0]
}

function tenantAt(index: number) {
  const names = Object.keys(PARTS)
  const name = names[index % names.length]
  const tenant = {
    id: index % 101 === 0 ? `${'é'.repeat(120)}${index}` : `t${index}`,
    limits: index % 5 === 0 ? { calls: { limit: 110, grace: 0.5 } } : undefined,
    period: index % 3 === 0 ? { anchor: '2030-06-10T08:00:00Z', every: 'month' } : undefined,
  }
  return { index, tenant, name, part: PARTS[name], n: 1 + (index % 47) }
}

async function forEach(tenants: number, work: (one: ReturnType<typeof tenantAt>) => unknown) {
  let next = 0
  const worker = async () => {
    while (next < tenants) await work(tenantAt(next++))
  }
  await Promise.all(Array.from({ length: AT_ONCE }, worker))
}

export type App = { quotas: any; ledger: any; clock: { time: number } }
export type Ids = Record<string, string>[]

export const START = NOW

/** Returns the ids that the app kept. The last calls stay in the journal. */
export async function write({ quotas, ledger, clock }: App, tenants: number): Promise<Ids> {
  const ids: Ids = Array.from({ length: tenants }, () => ({}))
  clock.time = Date.parse('2030-12-20T00:00Z')
  await forEach(tenants, async ({ index, tenant, name, n }) => {
    const { id } = await quotas.attempt(tenant, { calls: 80 + n })
    if (name === 'last month') ids[index].december = id
  })
  clock.time = Date.parse('2031-01-02T00:00Z')
  await Array.fromAsync(quotas.exportUsage())

  clock.time = NOW - 0.75 * HOUR
  await forEach(tenants, (one) => one.part.early?.(quotas, one.tenant, one.n, ids[one.index]))
  await ledger.flush()
  clock.time = NOW - 1000
  await forEach(tenants, (one) => one.part.late?.(quotas, one.tenant, one.n, ids[one.index]))
  return ids
}

/** Tells `note` all that the app can see, goes on with its work, and tells it again. */
export async function report(
  { quotas, ledger, clock }: App,
  ids: Ids,
  note: (kind: string, name: string, value: unknown) => void
) {
  const statuses = (kind: string) =>
    forEach(ids.length, async ({ index, tenant, name }) => {
      const snapshot = await quotas.snapshot(tenant, user)
      note(`${kind}, ${name}`, `${index}`, snapshot.statuses.map(figuresOf))
    })
  const rows = async (kind: string, options = {}) => {
    for await (const row of quotas.exportUsage(options)) {
      const { id, included = 0, credits = 0, ...figures } = row
      const isSound = Math.min(included, credits) >= 0 || row.revision > 0
      note(kind, id, [...Object.values(figures), isSound])
    }
  }

  await statuses('statuses')
  await rows('exported rows')
  await forEach(ids.length, async ({ index, tenant, name, part, n }) => {
    note(`answers, ${name}`, `${index}`, await part.after!(quotas, tenant, n, ids[index]))
  })
  await statuses('later statuses')

  await ledger.flush()
  const range = { from: '2030-12-01', to: '2031-02-01', step: 'month' }
  await forEach(ids.length, async ({ index, tenant }) => {
    const points = await quotas.history(tenant, 'calls', range)
    note('history', `${index}`, points)
  })
  clock.time = Date.parse('2031-02-15T00:00Z')
  await rows('later rows', { since: new Date(clock.time) })
}
