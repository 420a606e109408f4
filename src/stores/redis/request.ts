import type {
  Batch,
  ChargeOperation,
  CreditOperation,
  Entry,
  ExtendOperation,
  Lease,
  NoteOperation,
  Operation,
  Rule,
  SetOperation,
  SettleOperation,
} from '../contract.js'
import { ByteWriter } from './byte_writer.js'
import { KeyList } from './key_list.js'

// The script knows each of these by its position.
const PURPOSES = ['apply', 'journaled', 'cancel'] as const
const KINDS: Rule['kind'][] = ['period', 'trailing', 'weighted', 'bucket', 'level']
const ACTIONS = 'enforce force check settle set extend grant revoke note'.split(' ')

/** Added to an action that is followed by an idempotency key, or by other fields. */
const KEYED = 16
const DESCRIBED = 32

/** Any operation's fields. */
type Fields = Partial<
  Pick<ChargeOperation, 'at' | 'idempotency' | 'audit'> &
    Pick<SettleOperation, 'once' | 'frees' | 'origins' | 'unsettled'> &
    Pick<ExtendOperation, 'revive'> &
    Pick<SetOperation, 'unblock'> &
    Pick<CreditOperation, 'key' | 'id' | 'expiresAt'> &
    Pick<NoteOperation, 'write'> & { lease: Lease | string }
>

/** A batch as the script takes it: `lua/request.lua` describes the form. */
export class ScriptRequest {
  readonly keys: string[]
  readonly bytes: Buffer

  #keys: KeyList
  #holding: Set<string>
  #rules = new Map<Rule, number>()
  #out: ByteWriter

  /** `holding` names the quotas whose sets of holds go along even without a lease. */
  constructor(
    batch: Batch,
    purpose: (typeof PURPOSES)[number],
    keys: string[],
    holding: Set<string>
  ) {
    this.keys = keys
    this.#keys = new KeyList(keys)
    this.#holding = holding
    this.#out = new ByteWriter(200 + 20 * batch.operations.length)
    this.#out
      .number(batch.sequence)
      .number(batch.now ?? -1)
      .index(PURPOSES.indexOf(purpose))

    if (purpose !== 'cancel') for (const operation of batch.operations) this.#writeCall(operation)
    // A blank call ends them. It has room for an entry, which the script reads with each call.
    this.#out.byte(0).index(0).number(0).number(0)
    const rulesAt = this.#out.length + 1
    for (const rule of this.#rules.keys()) this.#writeRule(rule)
    this.bytes = this.#out.number(rulesAt).bytes
  }

  #writeRule(rule: Rule): void {
    const { limit, ceiling, start, end, step, life, rate, blockFor, keep } = rule
    this.#out.index(KINDS.indexOf(rule.kind) + 1)
    for (const value of [limit, ceiling, start, end, step, life, rate, blockFor, keep]) {
      this.#out.number(value)
    }
    this.#out.text(rule.ledger)
  }

  #writeCall(operation: Operation): void {
    const { at, lease, idempotency, audit }: Fields = operation
    const { type, entries } = operation
    const described =
      type !== 'charge' ||
      at !== undefined ||
      !!lease ||
      !!audit ||
      entries.some(({ held }) => held > 0)
    const action = ACTIONS.indexOf(type === 'charge' ? operation.mode : type) + 1
    this.#out
      .byte(action + (idempotency ? KEYED : 0) + (described ? DESCRIBED : 0))
      .index(entries.length)
    for (const entry of entries) this.#writeEntry(entry)

    if (idempotency) {
      const { key, ttl, freeReplays, fingerprint, owner, memo } = idempotency
      this.#out
        .index(this.#keys.indexOf(key))
        .number(ttl)
        .number(freeReplays)
        .texts(fingerprint, owner, memo)
    }
    if (!described) return
    this.#out
      .number(at ?? -1)
      .index(this.#keys.indexOf(typeof lease === 'string' ? lease : lease?.key))
      .number(typeof lease === 'object' ? lease.duration : 0)
      .text(this.#rareFields(operation))
    for (const { held } of entries) this.#out.number(held)
  }

  #writeEntry({ stem, name, group, rule, amount, held }: Entry): void {
    const holding = this.#holding
    if (held > 0) holding.add(rule.quota)
    const index = this.#keys.indexOf(name, stem)
    this.#out
      .index(index)
      .index(this.#rules.get(rule) ?? this.#rules.set(rule, this.#rules.size + 1).size)
      .index(this.#keys.indexOf(group, stem))
      .index(holding.size > 0 && holding.has(rule.quota) ? this.#keys.holdsOf(index) : 0)
      .number(amount)
  }

  /** As JSON, with indexes in place of keys. */
  #rareFields(fields: Fields): string {
    const { key, once, frees, origins, audit, unblock, revive } = fields
    if (!(key || once || frees || origins || audit || unblock || revive)) {
      return fields.unsettled ? '{"unsettled":true}' : ''
    }
    const { id, expiresAt, write, unsettled } = fields
    return JSON.stringify({
      key: this.#keys.indexOf(key),
      once: once && { ...once, key: this.#keys.indexOf(once.key) },
      frees: frees && { ...frees, key: this.#keys.indexOf(frees.key) },
      ...{ id, expiresAt, write, origins, audit, unblock, revive, unsettled },
    })
  }
}
