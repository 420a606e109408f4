// The fields that few operations have. The script gets them as JSON, with indexes in place of keys.
import type {
  ChargeOperation,
  CreditOperation,
  ExtendOperation,
  Lease,
  Operation,
  RecordOperation,
  SettleOperation,
  Timing,
} from '../../core/operations.js'
import { stampKey, type KeyList } from './key_list.js'

/** Any operation's fields. */
export type Fields = Partial<
  Timing &
    Pick<ChargeOperation, 'idempotency' | 'audit' | 'slot' | 'listsGrants'> &
    Pick<SettleOperation, 'once' | 'frees' | 'origins' | 'unsettled' | 'sharedUntil' | 'undoes'> &
    Pick<ExtendOperation, 'revive'> &
    Pick<CreditOperation, 'key' | 'id' | 'expiresAt' | 'memo' | 'coversOverage'> &
    Pick<RecordOperation, 'write'> & { lease: Lease | string }
>

/** `lua/hold_shortcut.lua` knows a plain commit by this text. */
const ONLY_UNSETTLED = JSON.stringify({ unsettled: true })

export function rareFields(operation: Operation, keys: KeyList, partition: number): string {
  const { entries } = operation
  const { key, once, frees, origins, audit, revive, slot, listsGrants, unsettled }: Fields =
    operation
  const distinct = entries.some((entry) => entry.distinct)
    ? entries.map((entry) => keys.indexOf(entry.distinct))
    : undefined
  if (!(key || once || frees || origins || audit || revive || slot || listsGrants)) {
    if (distinct) return JSON.stringify({ distinct, unsettled })
    return unsettled ? ONLY_UNSETTLED : ''
  }
  const { id, expiresAt, memo, coversOverage, write, undoes }: Fields = operation
  return JSON.stringify({
    key: keys.indexOf(key),
    once: once && { ...once, key: keys.indexOf(once.key) },
    frees: frees && { ...frees, key: keys.indexOf(frees.key) },
    slot: slot && { ...slot, key: keys.indexOf(slot.key) },
    undoes: undoes && {
      key: keys.indexOf(stampKey(partition, undoes.producer)),
      sequence: undoes.sequence,
    },
    ...{ id, expiresAt, memo, coversOverage, write, origins, audit, revive, unsettled },
    ...{ listsGrants, distinct },
  })
}
