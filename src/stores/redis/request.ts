import { SHARD_TAGS } from '../../core/keys.js'
import {
  NEVER,
  type ChargeOperation,
  type CreditOperation,
  type Entry,
  type ExtendOperation,
  type Lease,
  type Operation,
  type RecordOperation,
  type Rule,
  type SettleOperation,
  type Timing,
} from '../../core/operations.js'
import type { Batch } from '../contract.js'
import type { BalanceList } from './balance_list.js'
import { ByteWriter } from './byte_writer.js'
import { KeyList } from './key_list.js'

// The request gives each of these by its position in the list.
const PURPOSES = ['apply', 'cancel', 'redo'] as const
const KINDS: Rule['kind'][] = ['period', 'fixed', 'trailing', 'weighted', 'bucket', 'level']
const ACTIONS = 'enforce force check settle set reset refresh extend grant revoke record'.split(' ')

/** Flags on an action: an idempotency key follows, or the optional fields do. */
const KEYED = 16
const DESCRIBED = 32

/** Any operation's fields. */
type Fields = Partial<
  Timing &
    Pick<ChargeOperation, 'idempotency' | 'audit' | 'slot'> &
    Pick<SettleOperation, 'once' | 'frees' | 'origins' | 'unsettled' | 'sharedUntil' | 'undoes'> &
    Pick<ExtendOperation, 'revive'> &
    Pick<CreditOperation, 'key' | 'id' | 'expiresAt'> &
    Pick<RecordOperation, 'write'> & { lease: Lease | string }
>

/** Other operations can only spend credits, whose quota is on the balance list already. */
function movesCredits({ id, origins }: Fields): boolean {
  return id !== undefined || !!origins?.some(({ paid }) => paid.length > 0)
}

/** What the store remembers between batches. */
export type KeyContext = {
  /** In bytes. */
  prefixLength: number
  balances: BalanceList
  /** Quotas known to have holds. Their sets of holds are sent even without a lease. */
  holding: Set<string>
}

export function stampKey(partition: number, producer: string): string {
  return `${SHARD_TAGS[partition]}w:${producer}`
}

export function previousOf(request: Buffer): number {
  return request.readDoubleLE(16)
}

export function withPrevious(request: Buffer, previous: number): Buffer {
  const copy = Buffer.from(request)
  copy.writeDoubleLE(previous, 16)
  return copy
}

/** The request of a batch that Redis has lost, to be run at `now`. */
export function redoRequest(request: Buffer, now: number | undefined): Buffer {
  const copy = Buffer.from(request)
  copy.writeDoubleLE(now ?? -1, 8)
  copy.writeUInt16LE(PURPOSES.indexOf('redo'), 24)
  return copy
}

/** Encodes a batch for the script, in the format that `lua/request.lua` describes. */
export class ScriptRequest {
  readonly keys: string[]
  readonly bytes: Buffer

  #keys: KeyList
  #context: KeyContext
  #partition: number
  #rules = new Map<Rule, number>()
  #namespaceLengths: number[] = []
  #longBalances = new Set<number>()
  #dimensions: [position: number, text: string][] = []
  #out: ByteWriter

  constructor(batch: Batch, purpose: 'apply' | 'cancel', keys: string[], context: KeyContext) {
    this.keys = keys
    this.#keys = new KeyList(keys)
    this.#context = context
    this.#partition = batch.partition
    this.#out = new ByteWriter(200 + 23 * batch.operations.length)
    this.#out
      .number(batch.sequence)
      .number(batch.now ?? -1)
      .number(batch.previous ?? 0)
      .index(PURPOSES.indexOf(purpose))
      .index(context.prefixLength)

    if (purpose !== 'cancel')
      for (const operation of batch.operations) this.#writeOperation(operation)
    // A blank operation ends the list. The script always reads one entry, so it is padded.
    this.#out.byte(0).index(0).index(0).number(0).number(0)
    const tailAt = this.#out.length + 1
    const { backupKinds } = this.#keys
    this.#out.text(context.balances.text).integer(backupKinds.length, 4)
    for (const kind of backupKinds) this.#out.byte(kind)
    const flags = this.#longBalances.size > 0 ? keys.length : 0
    this.#out.integer(flags, 4)
    for (let key = 1; key <= flags; key++) this.#out.byte(Number(this.#longBalances.has(key)))
    this.#out.integer(this.#dimensions.length, 4)
    for (const [position, text] of this.#dimensions) this.#out.integer(position, 4).text(text)
    for (const [rule, index] of this.#rules)
      this.#writeRule(rule, this.#namespaceLengths[index - 1])
    this.bytes = this.#out.integer(tailAt, 4).index(keys.length).bytes
    keys.push(...this.#keys.holds)
  }

  #writeRule(rule: Rule, namespaceLength: number): void {
    const { limit, ceiling, start, end, step, life, rate, blockFor, keep } = rule
    // The highest usage that the shortcut may reach.
    const most = Math.min(rule.billed ? limit : ceiling, NEVER)
    this.#out.byte(KINDS.indexOf(rule.kind) + 1).index(namespaceLength)
    for (const value of [most, limit, start, end, step, life, keep]) this.#out.number(value)
    this.#out.text(rule.ledger).byte(Number(rule.billed) + 2 * Number(rule.guessed))
    this.#out.number(ceiling).number(rate).number(blockFor)
  }

  #writeOperation(operation: Operation): void {
    const { at, limitsAt, reservedAt, lease, sharedUntil, idempotency, audit, slot }: Fields =
      operation
    const { type, entries } = operation
    const described =
      type !== 'charge' ||
      at !== undefined ||
      reservedAt !== undefined ||
      !!lease ||
      !!audit ||
      !!slot ||
      entries.some(({ held }) => held > 0)
    const action = ACTIONS.indexOf(type === 'charge' ? operation.enforcement : type) + 1
    this.#out
      .byte(action + (idempotency ? KEYED : 0) + (described ? DESCRIBED : 0))
      .index(entries.length)
    for (const entry of entries) {
      if (entry.held > 0 || (described && movesCredits(operation))) {
        this.#context.balances.add(entry.rule.quota)
      }
      if (entry.dimensions && entry.rule.ledger)
        this.#dimensions.push([this.#out.length + 1, entry.dimensions])
      this.#writeEntry(entry)
    }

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
      .number(limitsAt ?? -1)
      .number(reservedAt ?? -1)
      .index(this.#keys.indexOf(typeof lease === 'string' ? lease : lease?.key))
      .number(typeof lease === 'object' ? lease.duration : (sharedUntil ?? 0))
      .text(this.#rareFields(operation))
    for (const { held, guaranteed = 0, unchecked = 0 } of entries) {
      this.#out.number(held).number(guaranteed).number(unchecked)
    }
  }

  #writeEntry({ namespace, name, balanceNamespace, group, rule, amount, held }: Entry): void {
    const { balances, holding } = this.#context
    if (held > 0) holding.add(rule.quota)
    const balance = balances.has(rule.quota) ? this.#keys.indexOf(name, balanceNamespace) : 0
    if (balance > 0 && balances.mayBeLong(rule.quota)) this.#longBalances.add(balance)
    let ruleIndex = this.#rules.get(rule)
    if (!ruleIndex)
      this.#rules.set(rule, (ruleIndex = this.#namespaceLengths.push(namespace.length)))
    this.#out
      .index(this.#keys.indexOf(name, namespace))
      .index(ruleIndex)
      .number(amount)
      .index(this.#keys.indexOf(group, namespace))
      .index(balance)
      .index(balance > 0 && holding.has(rule.quota) ? this.#keys.holdsOf(balance) : 0)
  }

  /** As JSON, with indexes in place of keys. */
  #rareFields(fields: Fields): string {
    const { key, once, frees, origins, audit, revive, slot } = fields
    if (!(key || once || frees || origins || audit || revive || slot)) {
      return fields.unsettled ? '{"unsettled":true}' : ''
    }
    const { id, expiresAt, write, unsettled, undoes } = fields
    return JSON.stringify({
      key: this.#keys.indexOf(key),
      once: once && { ...once, key: this.#keys.indexOf(once.key) },
      frees: frees && { ...frees, key: this.#keys.indexOf(frees.key) },
      slot: slot && { ...slot, key: this.#keys.indexOf(slot.key) },
      undoes: undoes && {
        key: this.#keys.indexOf(stampKey(this.#partition, undoes.producer)),
        sequence: undoes.sequence,
      },
      ...{ id, expiresAt, write, origins, audit, revive, unsettled },
    })
  }
}
