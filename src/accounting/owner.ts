import { invalidArgument, show } from '../errors.js'
import { requireId } from '../plans/values.js'
import { SHARED_SHARD, keyPart, shardOf } from '../stores/keys.js'
import type { TenantId } from '../types.js'

function describe(tenant: unknown): string {
  if (tenant instanceof Promise) return 'a promise: await it'
  return typeof tenant === 'object' ? 'one without' : show(tenant)
}

/** Whose counters a call touches. */
export class Owner {
  static readonly NOBODY = new Owner(null)

  readonly id: TenantId | null
  readonly part: string
  readonly shard: number

  constructor(id: TenantId | null) {
    this.id = id
    this.part = id === null ? '' : keyPart(requireId(id, "A tenant's id"))
    this.shard = id === null ? SHARED_SHARD : shardOf(this.part)
  }

  static of(tenant: unknown): Owner {
    if (tenant === null) return Owner.NOBODY
    const id = (tenant as { id?: TenantId } | undefined)?.id
    if (id !== undefined && id !== null) return new Owner(id)
    throw invalidArgument(`A tenant must be an object with an id, not ${describe(tenant)}`)
  }
}
