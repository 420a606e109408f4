import type { StoreClock } from '../../client/store_clock.js'
import { TenantKey } from '../../core/tenant_key.js'
import type { TenantId } from '../../core/types.js'
import type { Quota } from '../../plans/quota.js'
import type { QuotaRequest } from '../quota_request.js'
import { subjectFor } from '../subjects.js'

/** What a waiter does next: a trial, or the attempt that ends its call. A later one outranks. */
const TURNS = ['replay', 'charge', 'last'] as const
export type Turn = (typeof TURNS)[number]

export function counterId(quota: Quota, tenantId: TenantId | null, subject?: string): string {
  return JSON.stringify([quota.name, quota.shared ? null : String(tenantId), subject])
}

let arrivals = 0

/** A call that waits. It makes its own attempts, so that hooks and events get its async context. */
export class Waiter {
  readonly arrival = arrivals++
  /** By counter id. */
  readonly amounts = new Map<string, number>()
  /** The id of all its counters together. With one counter, it is that counter's. */
  readonly jointId: string

  #clock: StoreClock
  #deadline: number
  #mayBeReplay: boolean
  #turn: Turn | undefined
  #resume: (() => void) | undefined

  constructor(request: QuotaRequest, patience: number, clock: StoreClock) {
    const { id } = TenantKey.of(request.tenant)
    for (const { quota, amount } of request.amounts) {
      const subject = subjectFor(quota, request.options?.subjects)
      if (subject !== null) this.amounts.set(counterId(quota, id, subject), amount)
    }
    this.jointId = [...this.amounts.keys()].sort().join()
    this.#clock = clock
    this.#deadline = clock.now() - clock.skew + patience
    this.#mayBeReplay = (request.options?.idempotencyKey ?? null) !== null
  }

  /** By the store's clock, whose skew may not have been known when the call began. */
  get deadline(): number {
    return this.#deadline + this.#clock.skew
  }

  give(turn: Turn): void {
    if (turn === 'replay' && !this.#mayBeReplay) return
    this.#mayBeReplay = false
    if (!this.#turn || TURNS.indexOf(turn) > TURNS.indexOf(this.#turn)) this.#turn = turn
    this.#resume?.()
  }

  async nextTurn(): Promise<Turn> {
    if (!this.#turn) await new Promise<void>((resolve) => (this.#resume = resolve))
    const turn = this.#turn!
    this.#turn = this.#resume = undefined
    return turn
  }
}
