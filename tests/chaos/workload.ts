export const TENANTS = 200

/** A process that is about to be killed serves this many new tenants, and no others. */
export const OWN_TENANTS = 4

/** Each policy has a tenant's quota and a global one, which a cluster keeps in different slots. */
export const POLICIES = {
  'fail-open': { own: 'open', shared: 'allOpen' },
  'fail-closed': { own: 'closed', shared: 'allClosed' },
} as const

export const GRANT = 5

/** What `PER` tokens cost in the pool, by model. */
export const PRICES: Record<string, number> = { small: 3, medium: 7, large: 16 }
export const MODELS = Object.keys(PRICES)
export const PER = 10

/** The limits of `metered`, lowest first. */
export function plansFor(decisions: number) {
  return [8, 4, 2].map((share) => Math.ceil(decisions / TENANTS / share))
}

/** The busy tenants reach their limits early, and the global fail-closed one is reached late. */
export function quotasFor(decisions: number) {
  const year = { mode: 'fixed-window', window: 'year' }
  const limit = Math.ceil((2 * decisions) / TENANTS)
  const byModel = { ...year, dimensions: ['model'], onOutage: 'fail-open' }
  const cost = ({ dimensions }: any) => PRICES[dimensions.model]
  return {
    open: { ...year, limit, onOutage: 'fail-open' },
    closed: { ...year, limit, onOutage: 'fail-closed' },
    // It admits everything. Its tenants change plans, and are granted credits, as the run goes on.
    metered: { ...year, limit: plansFor(decisions).at(-1)!, grace: 100_000, onOutage: 'fail-open' },
    // The pool admits everything too, and pays for every token.
    pool: { ...byModel, limit: 1_000_000_000 },
    tokens: { ...byModel, limit: 0, draws: { from: 'pool', per: PER, cost } },
    allOpen: { ...year, per: 'global', limit: Number.MAX_SAFE_INTEGER, onOutage: 'fail-open' },
    allClosed: { ...year, per: 'global', limit: Math.ceil(decisions / 8), onOutage: 'fail-closed' },
  }
}

/** Whole numbers below a bound, from a linear congruential generator's high bits. */
export function seeded(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1)
  return (bound: number) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0
    return Math.floor((state / 2 ** 32) * bound)
  }
}

export type Job = { tenant: number; charges: Record<string, number>; model?: string }

/**
 * By counter: a global quota's name, or a quota's name and a tenant's id. Tokens are also kept
 * under both and their model.
 */
export type Units = Record<string, number>

export function unitsOf({ tenant, charges, model }: Job, sign = 1): Units {
  const units: Units = {}
  for (const [quota, amount] of Object.entries(charges)) {
    units[quota.startsWith('all') ? quota : `${quota} ${tenant}`] = sign * amount
  }
  if (model) units[`tokens ${tenant} ${model}`] = sign * charges.tokens
  return units
}

export const dimensionsOf = ({ model }: Job) => (model ? { dimensions: { model } } : {})
