import { withPools } from '../entries.js'
import type { Operation } from '../operations.js'

function markerKeys(operation: Operation): (string | undefined)[] {
  switch (operation.type) {
    case 'charge':
      return [operation.lease?.key, operation.idempotency?.key]
    case 'settle':
      return [operation.lease, operation.once?.key, operation.frees?.key]
    case 'extend':
      return [operation.lease.key]
    case 'set':
    case 'reset':
    case 'refresh':
      return []
    default:
      return [operation.key]
  }
}

/** Every key that the operation may read or write. */
export function keysOf(operation: Operation): string[] {
  const keys = markerKeys(operation).filter((key) => key !== undefined)
  if (operation.slot) keys.push(operation.slot.key)
  for (const { namespace, name, balanceNamespace, group, distinct } of withPools(
    operation.entries
  )) {
    if (distinct) keys.push(distinct)
    keys.push(namespace + name, balanceNamespace + name)
    if (group !== undefined) keys.push(namespace + group)
  }
  return keys
}
