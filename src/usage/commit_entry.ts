import type { CommitOptions } from '../core/types.js'
import type { Allowance } from '../plans/allowance.js'
import { costOf, setDimensions, setDraw } from './pricing.js'
import { QuotaEntry } from './quota_entry.js'
import type { RequestedAmount } from './quota_request.js'
import type { Receipt, ReceiptItem } from './receipts.js'
import { wasUnanswered } from './settlement.js'

/** `allowances` are the present ones, where those were found. */
export type Commit = CommitOptions & {
  receipt: Receipt
  actual: RequestedAmount[]
  allowances: Map<QuotaEntry, Allowance> | undefined
  tenant: unknown
  now: number
}

export function actualCost({ quota, held }: QuotaEntry, actual: RequestedAmount[]): number {
  if (quota.traits.countsLeases) return 0
  return actual.find((one) => one.quota.name === quota.name)?.amount ?? held
}

/** The reservation's dimensions, with the commit's laid over them. */
function mergeDimensions(
  { dimensions, draw }: QuotaEntry,
  given: object | undefined
): CommitOptions {
  const reserved = [draw?.pool.dimensions, dimensions].map((text) => JSON.parse(text ?? '{}'))
  const defined = Object.entries(given ?? {}).filter(([, value]) => value !== undefined)
  return { dimensions: Object.assign({}, ...reserved, Object.fromEntries(defined)) }
}

/** The reserved price stands, unless the commit has dimensions of its own. */
function addPricing(entry: QuotaEntry, reserved: QuotaEntry, commit: Commit): void {
  const { receipt, allowances, dimensions, tenant, now } = commit
  const { quota } = entry
  const options = mergeDimensions(reserved, dimensions)
  if (reserved.distinct && entry.rule.kind === 'period') entry.distinct = reserved.distinct
  if (reserved.draw) {
    const { pool, cost: was, per } = reserved.draw
    const allowance = allowances?.get(pool) ?? pool.allowance
    const isRepriced = dimensions && entry.amount > 0 && quota.draws?.per === per
    const cost = isRepriced ? costOf(quota, tenant ?? { id: receipt.tenant.id }, options) : was
    setDraw(entry, new QuotaEntry(allowance, receipt.tenant, undefined, 0, 0, now), cost, per)
    // The pool had room for these units only at the reserved price.
    if (cost > was) entry.guaranteed = Math.floor((entry.guaranteed! * was) / cost)
  }
  setDimensions(entry, options)
}

/** Replaces a hold with its real cost. */
export function commitEntry(item: ReceiptItem, commit: Commit): QuotaEntry {
  const { receipt, actual, allowances, now } = commit
  const reserved = item.entry
  const allowance = allowances?.get(reserved) ?? reserved.allowance
  // After a change to a mode of another family, the hold is in another balance. It lapses there.
  const isHeld =
    !wasUnanswered(item) && allowance.quota.traits.family === reserved.quota.traits.family
  const cost = actualCost(reserved, actual)
  const held = isHeld ? reserved.held : 0
  const entry = new QuotaEntry(allowance, receipt.tenant, reserved.subject, cost, held, now)
  entry.guaranteed = item.guaranteed
  entry.unchecked = wasUnanswered(item) ? Math.min(reserved.held, cost) : 0
  if (reserved.draw || reserved.distinct || entry.quota.dimensions.length > 0)
    addPricing(entry, reserved, commit)
  entry.guaranteed = Math.min(entry.guaranteed, cost)
  return entry
}
