import { eventually } from '../helpers/servers.js'

const AT_ONCE = 8

export type Reading = {
  used: number
  held: number
  /** The credits that are left. */
  credits?: number
  overage: number
  /** The total in the history. */
  recorded?: number
  /** The final invoice. */
  row?: { usage: number; credits: number; overage: number }
}

/** Each counter's status and, for a tenant's, what the ledger has. This closes their periods. */
export async function readCounters(quotas: any, tenants: number) {
  const stored: Record<string, Reading> = {}
  const [from, to] = [-1, 1].map((days) => new Date(Date.now() + days * 86_400_000))
  const range = { from, to, step: 'month' }

  async function read(id: number | null) {
    const tenant = id === null ? null : { id }
    if (tenant) await eventually(() => quotas.refresh(tenant))
    const rows = tenant ? await eventually<any[]>(() => quotas.closePeriod(tenant)) : []
    const { statuses } = await eventually<any>(() => quotas.snapshot(tenant))
    for (const status of statuses) {
      const { quota } = status
      if (!tenant) {
        stored[quota] = status
        continue
      }
      const points = await eventually<any[]>(() => quotas.history(tenant, quota, range))
      const recorded = points.reduce((total, { amount }) => total + amount, 0)
      stored[`${quota} ${id}`] = {
        ...status,
        recorded,
        row: rows.find((row) => row.quota === quota),
      }
    }
  }

  const ids = [null, ...Array(tenants).keys()]
  while (ids.length > 0) await Promise.all(ids.splice(0, AT_ONCE).map(read))
  return stored
}
