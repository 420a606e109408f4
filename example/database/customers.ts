/** `load` is the share of its plan that a customer asks for. Past 1, it is refused. */
export type Customer = { id: string; plan: string; load: number }

export const PASSWORD = 'example-password'

export const KEY_NAMES = ['live', 'test']

export function apiKeyOf(id: string, name: string = 'live'): string {
  return `example-${name}-${id}`
}

/** The demo's traffic comes from these two. */
export const VISITORS = ['acme', 'globex'] as const

export const CUSTOMERS: Customer[] = [
  ...VISITORS.map((id) => ({ id, plan: 'starter', load: 0.2 })),
  { id: 'harbor-logistics', plan: 'pro', load: 1.3 },
  { id: 'juniper-labs', plan: 'starter', load: 1.6 },
  { id: 'quartz-analytics', plan: 'starter', load: 1.1 },
  { id: 'alder-health', plan: 'enterprise', load: 0.96 },
  { id: 'bluefin-media', plan: 'pro', load: 0.92 },
  { id: 'cinder-games', plan: 'pro', load: 0.87 },
  { id: 'delta-robotics', plan: 'starter', load: 0.83 },
  { id: 'ember-energy', plan: 'enterprise', load: 0.71 },
  { id: 'fjord-travel', plan: 'pro', load: 0.64 },
  { id: 'granite-legal', plan: 'starter', load: 0.55 },
  { id: 'helix-bio', plan: 'pro', load: 0.48 },
  { id: 'indigo-retail', plan: 'enterprise', load: 0.39 },
  { id: 'kestrel-air', plan: 'pro', load: 0.31 },
  { id: 'lumen-learning', plan: 'starter', load: 0.24 },
  { id: 'meadow-foods', plan: 'starter', load: 0.12 },
  { id: 'nimbus-hosting', plan: 'pro', load: 0.05 },
]
