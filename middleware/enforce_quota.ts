import { setTimeout as sleep } from 'node:timers/promises'
import { Want } from '../src/accounting/call.js'
import { DEFAULT_LEASE, leaseOf } from '../src/accounting/reservation.js'
import type { Ruling } from '../src/accounting/ruling.js'
import type { Account } from '../src/http/account.js'
import { untilResponseEnds } from '../src/http/ending.js'
import { gate, type Passage } from '../src/http/gate.js'
import { holdSlots } from '../src/http/lease.js'
import { replayTerms } from '../src/http/replay.js'
import {
  QuotaList,
  checkOptions,
  named,
  type Computed,
  type Middleware,
  type RouteAmount,
  type RouteQuotas,
} from '../src/http/route_quotas.js'
import type { Duration } from '../src/types.js'

export type EnforceOptions = {
  /** 1 unless set. */
  amount?: RouteAmount
  /** `false` counts and never rejects, not even in an outage. */
  enforce?: boolean
  skip?: Computed<boolean>
  /** `true` gives the charge back. `failed`: the handler threw, or the status is 400 or above. */
  refundOn?: Computed<boolean, [ending: { failed: boolean }]>
  /** A repeat with the same key, method, URL and body is free, three times at the most. */
  idempotencyKey?: Computed<string | null | undefined>
  /** How long a concurrency slot stays taken if this process dies. 60 s unless set. */
  lease?: Duration
}

const OPTIONS = ['amount', 'enforce', 'skip', 'refundOn', 'idempotencyKey', 'lease']

function isSlot({ quota }: Want): boolean {
  return quota.mode === 'concurrency'
}

/**
 * What was only counted so far has to pass the limit now, and what had no idempotency key has to
 * come under this one. Either is given back and charged anew.
 */
async function takeOver(
  account: Account,
  wants: Want[],
  enforces: boolean,
  key?: string
): Promise<void> {
  for (const want of wants) {
    const { upFront, enforced, keyed } = account.tab(want.quota)
    const stays = (enforced || !enforces) && (keyed || !key)
    if (stays || upFront === 0 || isSlot(want)) continue
    want.amount = Math.max(want.amount, upFront)
    await account.giveBack((quota) => quota === want.quota)
    account.tab(want.quota).replayed = false
  }
}

/** Charges the quotas before the handler runs, and answers 429 if one of them is exhausted. */
export function enforceQuota(quotas: RouteQuotas, options: EnforceOptions = {}): Middleware {
  checkOptions('enforceQuota', options, OPTIONS)
  const list = new QuotaList(quotas, options.amount)
  const lease = leaseOf(options.lease ?? DEFAULT_LEASE)
  const { skip, refundOn, idempotencyKey, enforce = true } = options

  async function admit(account: Account, wants: Want[], key?: string): Promise<Ruling> {
    const due = wants.map(({ quota, amount }) => new Want(quota, account.tab(quota).charge(amount)))
    const call = account.call('enforceQuota', enforce ? 'enforce' : 'force', due)
    if (!enforce) call.policy = 'fail-open'
    if (due.some(isSlot)) call.lease = lease
    if (key) {
      const position = account.keyed++
      call.options = { ...call.options, idempotencyKey: position ? `${position} ${key}` : key }
      call.replay = await replayTerms(account.ctx)
    }

    const ruling = await account.engine.admission.decide(call)
    if (!ruling.allowed) return ruling
    account.accept(ruling)
    for (const { quota } of wants) {
      const tab = account.tab(quota)
      tab.enforced ||= enforce
      tab.keyed ||= !!key
      tab.replayed ||= ruling.replayed
    }
    return ruling
  }

  /** What has to happen around the handler of an admitted request, if anything. */
  function passage(
    account: Account,
    wants: Want[],
    delay?: number,
    freeSlots?: () => Promise<unknown>
  ): Passage {
    const wait = enforce && delay
    const hasLevel = wants.some(({ quota }) => quota.mode === 'snapshot')
    if (!freeSlots && !hasLevel && !refundOn)
      return wait ? (next) => sleep(wait).then(next) : undefined

    return async (next) => {
      if (wait) await sleep(wait)
      return untilResponseEnds(account, next, async ({ failed }) => {
        const mine = wants.map(({ quota }) => quota)
        await freeSlots?.()
        if (account.abandoned) return
        if (failed)
          await account.giveBack((quota) => quota.mode === 'snapshot' && mine.includes(quota))
        if (await refundOn?.(account.ctx, { failed }))
          await account.giveBack((quota) => mine.includes(quota), 'refundOn')
      })
    }
  }

  /** A replay is free, but it runs, so it needs a slot of its own. */
  async function admitApart(account: Account, wants: Want[], key: string): Promise<Passage> {
    const slots = await admit(account, wants.filter(isSlot))
    if (!slots.allowed) return slots
    const freeSlots = holdSlots(account, slots.ticket, lease)
    let rest: Ruling | undefined
    try {
      rest = await admit(
        account,
        wants.filter((want) => !isSlot(want)),
        key
      )
      return rest.allowed ? passage(account, wants, rest.delay, freeSlots) : rest
    } finally {
      if (!rest?.allowed) await freeSlots()
    }
  }

  const middleware: Middleware = gate(async (account) => {
    const { ctx } = account
    const wants = list.wants(account, middleware)
    if (wants.length === 0 || (skip && (await skip(ctx)))) return
    await account.identify(wants)
    if (list.isComputed) await list.compute(wants, ctx)
    const key = (idempotencyKey && (await idempotencyKey(ctx))) || undefined
    if (account.hasCharged) await takeOver(account, wants, enforce, key)
    if (key && wants.some(isSlot)) return admitApart(account, wants, key)

    const ruling = await admit(account, wants, key)
    if (!ruling.allowed) return ruling
    const freeSlots = wants.some(isSlot) ? holdSlots(account, ruling.ticket, lease) : undefined
    return passage(account, wants, ruling.delay, freeSlots)
  })

  return named('enforceQuota', middleware, { quotas: list.names })
}
