import type { ChargeResult } from '../client/charge_steps.js'
import { Unanswered } from '../client/unanswered.js'
import { invalidArgument } from '../core/errors.js'
import { IdempotencyConflictException } from '../core/exceptions.js'
import { leaseKey } from '../core/keys.js'
import { BACKDATED, type ChargeOperation, type Outcome } from '../core/operations.js'
import { overflowError } from '../core/overflow.js'
import { TenantKey } from '../core/tenant_key.js'
import type { MaybePromise } from '../core/types.js'
import type { Entitlement } from '../plans/limit_resolver.js'
import { AdmissionResult } from './admission_result.js'
import { checkDimensions } from './dimensions.js'
import { idempotencyClaim, idempotencyKey, replayedResult } from './idempotency.js'
import type { UsageParts } from './parts.js'
import { parsePastTime } from './past_time.js'
import { costOf, distinctKey, setDimensions, setDraw, withPoolQuotas } from './pricing.js'
import { QuotaEntry } from './quota_entry.js'
import { NewCharge, type QuotaRequest } from './quota_request.js'
import { namedSubject, subjectFor } from './subjects.js'
import { endsCall, prepareTrial } from './waiting/trial.js'

type Parts = Pick<
  UsageParts,
  'resolver' | 'coordinator' | 'clock' | 'receipts' | 'observer' | 'idempotencyTtl' | 'localCounts'
>

const NO_READINGS: AdmissionResult['readings'] = []

function failsClosed({ quota }: QuotaEntry): boolean {
  return quota.policy === 'fail-closed'
}

/** Decides requests. `consume`, `track`, `attempt`, `check`, `reserve` and `free` all come here. */
export class Admission {
  #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  /** `finish` turns the result into the caller's own, which spares the busiest calls a promise. */
  async decide<T = AdmissionResult>(
    request: QuotaRequest,
    finish?: (result: AdmissionResult) => MaybePromise<T>
  ): Promise<T> {
    const { resolver, coordinator, clock, receipts, observer, localCounts } = this.#parts
    const startedAt = observer.start()
    const tenant = TenantKey.of(request.tenant)
    const { amounts, options, plan, policy, trial } = request
    if (options?.dimensions !== undefined) checkDimensions(options.dimensions, amounts)
    let entitlement = resolver.resolve(
      request.tenant,
      withPoolQuotas(amounts),
      options?.subjects,
      plan
    )
    if (entitlement instanceof Promise) entitlement = await entitlement

    const now = clock.now()
    const happenedAt = options?.at === undefined ? undefined : parsePastTime(options.at, now)
    const entries = this.#entries(request, tenant, entitlement, happenedAt ?? now)
    let result = new AdmissionResult(receipts, tenant, entries, NO_READINGS, now)
    if (happenedAt !== undefined) result.happenedAt = happenedAt
    result.key = idempotencyKey(request, tenant)
    result.wrote = request.enforcement !== 'check'
    if (result.key || request.lease) result.nonce = receipts.nextNonce()

    if (entries.length > 0) {
      const operation = this.#operation(request, result)
      const isAltered = trial !== undefined && prepareTrial(operation, trial)
      const failsOpen = policy ? policy === 'fail-open' : !entries.some(failsClosed)
      let reply = coordinator.charge(operation, failsOpen, now)
      if (reply instanceof Promise) reply = await reply
      if (reply instanceof Unanswered) {
        reply = coordinator.conclude(operation, [{ operation, reply }], failsOpen, now)
      }

      result.readings = reply.readings
      result.at = reply.at
      result.sharedAt = reply.sharedAt
      if (reply.verdict !== 'applied') result = this.#notApplied(request, result, reply, failsOpen)
      result.addPools(now)
      // Local counts would misread a block, or take a key for admitted.
      if (isAltered && !endsCall(trial, result)) return result as T
      if (happenedAt === undefined) localCounts?.learnFromCharge(operation, reply)
    }

    if (!endsCall(trial, result)) return result as T
    const observing = observer.decided(request, result, startedAt)
    if (observing) await observing
    return finish ? finish(result) : (result as T)
  }

  #entries(
    request: QuotaRequest,
    tenant: TenantKey,
    entitlement: Entitlement,
    now: number
  ): QuotaEntry[] {
    const entries = request.amounts.map(({ quota, amount }) => {
      const subject = subjectFor(quota, request.options?.subjects)
      if (subject === null) return null
      const allowance = this.#parts.resolver.allowance(entitlement, quota)
      const { countsLeases } = quota.traits

      const holds = request.reserves || (request.lease && countsLeases)
      if (countsLeases && !holds && request.enforcement !== 'check') {
        throw invalidArgument(
          `"${quota.name}" counts operations in flight: use reserve, withReservation or enforceQuota`
        )
      }
      const entry = request.lowers
        ? new QuotaEntry(allowance.gauge, tenant, subject, 0 - amount, 0, now)
        : new QuotaEntry(allowance, tenant, subject, holds ? 0 : amount, holds ? amount : 0, now)
      const isPlain = !quota.draws && !quota.distinct && quota.dimensions.length === 0
      return isPlain ? entry : this.#priced(entry, request, tenant, entitlement, now)
    })
    return entries.every((entry) => entry !== null)
      ? entries
      : entries.filter((entry) => entry !== null)
  }

  /** `null` for an optional quota whose distinct subject the call lacks. */
  #priced(
    entry: QuotaEntry,
    { tenant, options }: QuotaRequest,
    tenantKey: TenantKey,
    entitlement: Entitlement,
    now: number
  ): QuotaEntry | null {
    const { quota } = entry
    if (quota.distinct) {
      const subject = namedSubject(quota, quota.distinct, options?.subjects)
      if (subject === null) return null
      entry.distinct = distinctKey(entry, subject)
    }
    if (quota.draws) {
      const allowance = this.#parts.resolver.allowance(entitlement, quota.draws.pool)
      const pool = new QuotaEntry(allowance, tenantKey, undefined, 0, 0, now)
      setDraw(entry, pool, costOf(quota, tenant, options), quota.draws.per)
    }
    setDimensions(entry, options)
    return entry
  }

  #operation(request: QuotaRequest, result: AdmissionResult): ChargeOperation {
    const { enforcement, lease: duration } = request
    const { entries, nonce, key } = result
    const { shard } = result.tenant
    const operation = new NewCharge(enforcement, shard, entries)
    if (duration && entries.some(({ amount }) => amount === 0)) {
      operation.lease = { key: leaseKey(shard, nonce!), duration }
    }
    if (result.happenedAt !== undefined) {
      operation.at = result.happenedAt
      operation.limitsAt = BACKDATED
    }
    if (key) operation.idempotency = idempotencyClaim(request, result, this.#parts.idempotencyTtl)
    return operation
  }

  #notApplied(
    { method, trial }: QuotaRequest,
    result: AdmissionResult,
    reply: ChargeResult,
    failsOpen: boolean
  ): AdmissionResult {
    const { receipts, observer } = this.#parts
    switch (reply.verdict) {
      case 'replayed':
        return replayedResult(reply as Outcome, result)
      case 'conflict':
        throw new IdempotencyConflictException()
      case 'refused':
        result.allowed = result.wrote = false
        if (!reply.isLocal) return result
        if (!trial) observer.failedOpen(method, result.tenant.id, reply.error!)
        result.degraded = true
        return result
      case 'unanswered':
        if (!failsOpen) throw observer.failedClosed(method, result.tenant.id, reply.error!)
        if (trial !== 'replay') observer.failedOpen(method, result.tenant.id, reply.error!)
        result.degraded = true
        result.nonce ??= receipts.nextNonce()
        return result
      default:
        throw overflowError(result.entries)
    }
  }
}
