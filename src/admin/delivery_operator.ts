import { keyPart } from '../core/keys.js'
import { requireDeliveries, type Deliveries } from '../delivery/deliveries.js'
import type { SetAsidePage } from '../delivery/set_aside.js'
import { requireLedger } from '../ledger/require_ledger.js'
import type { Admin } from './admin.js'
import { LiveRows, inTurns } from './live_rows.js'
import type { DeliveryPage, Resolution } from './replies.js'
import { validate } from './validators.js'

export function describeSetAside(count: number): string {
  const changes = count === 1 ? '1 change of usage was' : `${count} changes of usage were`
  return `${changes} not delivered for billing: run "node ace quotas:deliveries"`
}

/** The part of `Operator` that lists, retries and dismisses the changes that were set aside. */
export class DeliveryOperator {
  #admin: Admin
  #actor: string

  constructor(admin: Admin, actor: string) {
    this.#admin = admin
    this.#actor = actor
  }

  /** The tenant need not exist: one that was deleted may still have to be billed. */
  async list(input: unknown): Promise<DeliveryPage> {
    const { tenant, state = 'failed', page = 1, perPage = 25 } = validate.deliveries(input)
    const find = (id: string | undefined): Promise<SetAsidePage> =>
      this.#deliveries.list({ tenant: id && keyPart(id), state, page, perPage })
    const found = await find(tenant)
    // Spaces around a pasted id are dropped, unless there are changes whose tenant has them.
    const trimmed = tenant?.trim()
    const { data, meta } =
      found.meta.total === 0 && trimmed && trimmed !== tenant ? await find(trimmed) : found
    const live = new LiveRows(this.#admin)
    const named = await inTurns(data, async (one) => ({
      ...one,
      tenantName: (await live.label(one.tenantId)).name,
    }))
    return { data: named, meta }
  }

  async resolve(action: 'retry' | 'dismiss', input: unknown): Promise<Resolution> {
    const ids = [...new Set(validate.deliveryIds(input).ids)]
    const applied = await this.#deliveries.resolve(action, ids, this.#actor)
    return { applied, ignored: ids.filter((id) => !applied.includes(id)) }
  }

  get #deliveries(): Deliveries {
    requireLedger(this.#admin.parts.ledger)
    return requireDeliveries(this.#admin.parts.deliveries)
  }
}
