import type { ShardGroup } from '../client/coordinator.js'
import { Unanswered } from '../client/unanswered.js'
import { LATE_COMMIT } from '../core/counters/leases.js'
import { detached } from '../core/detached.js'
import { entryWith } from '../core/entries.js'
import { invalidArgument, quoteAll, show } from '../core/errors.js'
import { digest, leaseKey, markerKey } from '../core/keys.js'
import type { Entry, Operation, SettleOperation } from '../core/operations.js'
import { expectedDuration, parseDuration } from '../core/parsers/duration.js'
import type { CommitOptions } from '../core/types.js'
import { REFUNDABLE_FOR } from '../plans/modes.js'
import type { Plan } from '../plans/plans.js'
import { AdmissionResult } from './admission_result.js'
import { actualCost, commitEntry } from './commit_entry.js'
import { checkDimensions } from './dimensions.js'
import type { UsageParts } from './parts.js'
import type { PresentLimits } from './present_limits.js'
import type { RequestedAmount } from './quota_request.js'
import type { Receipt, ReceiptItem } from './receipts.js'
import { createRefusal } from './refusal.js'
import { sendSettlement, wasUnanswered, type Access, type SettlementParts } from './settlement.js'

type Parts = SettlementParts &
  Pick<UsageParts, 'receipts' | 'presentLimits' | 'refusalStyle' | 'idempotencyTtl'>

/** What only the process that made a reservation knows. */
type Committer = { tenant?: unknown; plan?: Plan; unsettled?: boolean } & CommitOptions

export const DEFAULT_LEASE = 60_000

export function parseLease(value: unknown): number {
  const lease = parseDuration(value)
  if (lease) return lease
  throw invalidArgument(`A lease must be ${expectedDuration(value)}, not ${show(value)}`)
}

/** Renews a lease until the returned function is called. A renewal that fails is tried again. */
export function keepAlive(renew: () => Promise<unknown>, lease: number): () => void {
  const every = Math.min(lease / 3, 2 ** 31 - 1)
  const timer = detached(() => setInterval(() => renew().catch(() => {}), every).unref())
  return () => clearInterval(timer)
}

function followsSubscription({ entry: { quota, draw } }: ReceiptItem): boolean {
  return !!(quota.traits.followsSubscription || draw?.pool.quota.traits.followsSubscription)
}

function checkCommit(
  { items }: Receipt,
  actual: RequestedAmount[],
  dimensions: CommitOptions['dimensions']
): void {
  const entries = items.map(({ entry }) => entry)
  const names = entries.map(({ quota }) => quota.name)
  const stray = actual.find(({ quota }) => !quota.optional && !names.includes(quota.name))
  if (stray) {
    throw invalidArgument(`The reservation holds ${quoteAll(names)}, not "${stray.quota.name}"`)
  }
  checkDimensions(dimensions, entries)
}

/** Commits, releases and extends what a request holds. */
export class Leases {
  #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  /** `actual` replaces the amounts held. */
  async commit(
    receipt: Receipt,
    access: Access,
    actual: RequestedAmount[],
    { tenant, plan, unsettled, dimensions }: Committer = {}
  ): Promise<boolean> {
    const { client, idempotencyTtl } = this.#parts
    if (actual.length > 0 || dimensions !== undefined) checkCommit(receipt, actual, dimensions)
    const present = await this.#presentLimits(receipt, access, actual, tenant, plan)
    const now = client.clock.now()

    const allowances = present?.allowances
    const found = present?.tenant ?? tenant
    const commit = { receipt, actual, allowances, dimensions, tenant: found, now }

    const operations = this.#groups(receipt).map((group): Operation => {
      const { shard, items } = group
      const reservedAt = items[0].at
      const limitsAt = present?.confirmed ? undefined : reservedAt
      const entries = items.map((item) => commitEntry(item, commit))
      const operation = this.#ending(receipt, access, group, entries, now)
      if (!operation.lease && access === 'exclusive') {
        return { type: 'charge', enforcement: 'force', shard, entries, reservedAt, limitsAt }
      }
      operation.reservedAt = reservedAt
      operation.limitsAt = limitsAt
      // A job that is retried during an outage gets a second reservation for the same work.
      const until = reservedAt + idempotencyTtl
      if (receipt.key && now < until) {
        operation.once = { key: markerKey(shard, 'once', digest(receipt.key)), until }
      }
      // With a key, only that marker tells a lost lease from one that another attempt committed.
      operation.unsettled = unsettled && (!receipt.key || !!operation.once)
      return operation
    })
    return sendSettlement(this.#parts, 'commit', receipt, operations)
  }

  async release(receipt: Receipt, access: Access): Promise<boolean> {
    const { key, nonce, tenant } = receipt
    const now = this.#parts.client.clock.now()
    const operations = this.#groups(receipt)
      .map((group) => {
        const entries = group.items.map(({ entry }) => entryWith(entry, 0, entry.held, now))
        return this.#ending(receipt, access, group, entries, now)
      })
      .filter(({ lease }) => lease || access === 'anyone')

    if (key && access === 'anyone') {
      const frees = { key, owner: nonce, required: false, unlessReplayed: false }
      if (operations[0]?.shard === tenant.shard) operations[0].frees = frees
      else operations.push({ type: 'settle', shard: tenant.shard, entries: [], frees })
    }
    return sendSettlement(this.#parts, 'release', receipt, operations)
  }

  /** When the lease now ends, or nothing if it is over. With `revive`, throws if it no longer fits. */
  async extend(
    receipt: Receipt,
    duration: number,
    revive: boolean = false
  ): Promise<number | undefined> {
    const { client, observer, receipts, refusalStyle } = this.#parts
    const { tenant, nonce } = receipt
    let now = client.clock.now()
    this.#parts.localCounts?.extend(receipt, duration, now)
    let unanswered: Unanswered | undefined
    for (const { shard, items } of this.#groups(receipt)) {
      if (wasUnanswered(items[0])) continue
      const entries = items.map(({ entry }) => entry.with(tenant, 0, entry.held, now))
      const lease = { key: leaseKey(shard, nonce), duration }
      const reply = await client.send({ type: 'extend', shard, entries, lease, revive }, now)

      if (reply.verdict === 'refused') {
        const result = new AdmissionResult(receipts, tenant, entries, reply.readings, reply.at)
        result.allowed = result.wrote = false
        throw createRefusal(result.addPools(now), refusalStyle)
      }
      if (reply.verdict === 'applied') now = reply.at
      else if (!(reply instanceof Unanswered)) return
      else if (entries.some(({ quota }) => quota.policy === 'fail-closed')) {
        throw observer.failedClosed('extend', tenant.id, reply.error)
      } else if ((unanswered = reply).waited) break
    }
    if (unanswered) observer.failedOpen('extend', tenant.id, unanswered.error)
    return now + duration
  }

  /** An HTTP request has its plan already. It asks again only if the answer can cost the tenant. */
  #presentLimits(
    receipt: Receipt,
    access: Access,
    actual: RequestedAmount[],
    tenant: unknown,
    plan: Plan | undefined
  ): ReturnType<PresentLimits['find']> | undefined {
    // The limit decides who pays only where there can be credits or overage.
    const judged = receipt.items.filter(
      ({ entry: { quota } }) => !quota.shared && quota.traits.takesCredits
    )
    const mayCost = ({ entry, guaranteed, used, pool }: ReceiptItem): boolean => {
      const { draw, rule } = entry
      const inPool = draw ? ((draw.pool.rule.limit - pool!.used) * draw.per) / draw.cost || 0 : 0
      return actualCost(entry, actual) > Math.min(guaranteed, Math.max(rule.limit - used, inPool))
    }
    const reloads = judged.length > 0 && (access === 'anyone' || judged.some(mayCost))
    const asks = reloads || judged.some(followsSubscription)
    return asks ? this.#parts.presentLimits.find(receipt, tenant, reloads, plan) : undefined
  }

  /** The held items, grouped as they were admitted, since each shard has a lease of its own. */
  #groups({ tenant, items }: Receipt): ShardGroup<ReceiptItem>[] {
    const held = items.filter(({ entry }) => entry.amount === 0)
    return this.#parts.coordinator
      .split(tenant.shard, held, ({ entry }) => entry)
      .filter((group) => group.items.length > 0)
  }

  /** A reservation made in an outage has no lease in the store, so its end leaves a marker instead. */
  #ending(
    { nonce, isPrivate }: Receipt,
    access: Access,
    { shard, items }: ShardGroup<ReceiptItem>,
    entries: Entry[],
    now: number
  ): SettleOperation {
    if (!wasUnanswered(items[0])) {
      const sharedUntil = access === 'anyone' && !isPrivate ? items[0].at + LATE_COMMIT : undefined
      return { type: 'settle', shard, entries, lease: leaseKey(shard, nonce), sharedUntil }
    }
    const once = { key: markerKey(shard, 'once', nonce), until: now + LATE_COMMIT + REFUNDABLE_FOR }
    return { type: 'settle', shard, entries, once }
  }
}
