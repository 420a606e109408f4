import { invalidArgument, show } from './errors.js'
import { requireId } from './input.js'
import { SHARED_SHARD, keyPart, shardFor } from './keys.js'
import type { TenantId } from './types.js'

function describe(tenant: unknown): string {
  if (tenant instanceof Promise) return 'a promise: await it'
  return typeof tenant === 'object' ? 'an object without one' : show(tenant)
}

/** A tenant's id, with its encoding in keys and its shard. */
export class TenantKey {
  static readonly NONE = new TenantKey(null)

  readonly id: TenantId | null
  readonly part: string
  readonly shard: number

  constructor(id: TenantId | null) {
    this.id = id
    this.part = id === null ? '' : keyPart(requireId(id, "A tenant's id"))
    this.shard = id === null ? SHARED_SHARD : shardFor(this.part)
  }

  static of(tenant: unknown): TenantKey {
    if (tenant === null) return TenantKey.NONE
    const id = (tenant as { id?: TenantId } | undefined)?.id
    if (id !== undefined && id !== null) return new TenantKey(id)
    throw invalidArgument(`A tenant must be an object with an id, not ${describe(tenant)}`)
  }
}
