import { eventually } from '../helpers/servers.js'
import type { Units } from './workload.js'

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
  /** The usage of each model, in the history and on the invoice. */
  parts?: Units[]
}

const groupBy = ['model']

function byModel(parts: any[]) {
  const sums: Units = {}
  for (const { dimensions, amount, usage = amount } of parts)
    sums[dimensions.model] = (sums[dimensions.model] ?? 0) + usage
  return sums
}

/** Each counter's status and, for a tenant's, what the ledger has. This closes their periods. */
export async function readCounters(quotas: any, tenants: number) {
  const stored: Record<string, Reading> = {}
  const [from, to] = [-1, 1].map((days) => new Date(Date.now() + days * 86_400_000))
  const range = { from, to, step: 'month' }

  async function readParts(id: number, quota: string) {
    const points = await quotas.history({ id }, quota, { ...range, groupBy })
    const rows: any[] = await Array.fromAsync(quotas.exportUsage({ tenantId: id, quota, groupBy }))
    return [points, rows.flatMap(({ breakdown }) => breakdown)].map(byModel)
  }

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
      const hasParts = quota === 'tokens' || quota === 'pool'
      stored[`${quota} ${id}`] = {
        ...status,
        recorded,
        row: rows.find((row) => row.quota === quota),
        parts: hasParts ? await eventually(() => readParts(tenant.id, quota)) : undefined,
      }
    }
  }

  const ids = [null, ...Array(tenants).keys()]
  while (ids.length > 0) await Promise.all(ids.splice(0, AT_ONCE).map(read))
  return stored
}
