import { isDraw } from '../../core/counters/pools.js'
import { isSameCounter, withPools } from '../../core/entries.js'
import { NEVER, type Entry, type Operation, type Origin, type Rule } from '../../core/operations.js'
import type { Batch } from '../contract.js'
import type { BalanceList } from './balance_list.js'
import { ByteWriter } from './byte_writer.js'
import { KeyList } from './key_list.js'
import { rareFields, type Fields } from './rare_fields.js'

// The request gives each of these by its position in the list.
const PURPOSES = ['apply', 'cancel', 'redo'] as const
const KINDS: Rule['kind'][] = ['period', 'fixed', 'trailing', 'weighted', 'bucket', 'level']
const ACTIONS = 'enforce force check settle set reset refresh extend grant revoke record'.split(' ')

/** Flags on an action: an idempotency key follows, the optional fields do, or the draws do. */
const KEYED = 16
const DESCRIBED = 32
const PRICED = 64

/** A rule's flags, ceiling, rate and block time, and the length of its rare fields. */
const RULE_REST_SIZE = 29
const ROLLOVER_SIZE = 24

/** What the store remembers between batches. */
export type KeyContext = {
  /** In bytes. */
  prefixLength: number
  balances: BalanceList
  /** Quotas known to have holds. Their sets of holds are sent even without a lease. */
  holding: Set<string>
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
    const { limit, ceiling, start, end, step, life, rate, blockFor, keep, rollover, lowBalance } =
      rule
    // The highest usage that the shortcut may reach.
    const untilLow = lowBalance ? limit - lowBalance[0] - 1 : NEVER
    const most = Math.min(rule.billed ? limit : ceiling, untilLow, NEVER)
    const rare = rollover || lowBalance ? ROLLOVER_SIZE + 8 * (lowBalance?.length ?? 0) : 0
    this.#out.byte(KINDS.indexOf(rule.kind) + 1).index(namespaceLength)
    for (const value of [most, limit, start, end, step, life, keep]) this.#out.number(value)
    this.#out.text(rule.ledger).index(RULE_REST_SIZE + rare)
    this.#out.byte(Number(rule.billed) + 2 * Number(rule.guessed))
    this.#out.number(ceiling).number(rate).number(blockFor).integer(rare, 4)
    if (rare === 0) return
    this.#out
      .number(rollover?.periods ?? 0)
      .number(rollover?.max ?? 0)
      .number(rollover?.length ?? 0)
    for (const level of lowBalance ?? []) this.#out.number(level)
  }

  #writeOperation(operation: Operation): void {
    const { at, limitsAt, reservedAt, lease, sharedUntil, idempotency, audit, slot }: Fields =
      operation
    const { type } = operation
    const entries = withPools(operation.entries)
    const described =
      type !== 'charge' ||
      at !== undefined ||
      reservedAt !== undefined ||
      !!lease ||
      !!audit ||
      !!slot ||
      !!operation.listsGrants ||
      entries.some(({ held, distinct }) => held > 0 || distinct)
    const priced = entries.some(({ draw, rule }) => draw || rule.rollover)
    const action = ACTIONS.indexOf(type === 'charge' ? operation.enforcement : type) + 1
    this.#out
      .byte(
        action + (idempotency ? KEYED : 0) + (described ? DESCRIBED : 0) + (priced ? PRICED : 0)
      )
      .index(entries.length)
    if (described) this.#listBalances(operation)
    for (const entry of entries) {
      if (entry.dimensions && entry.rule.ledger)
        this.#dimensions.push([this.#out.length + 1, entry.dimensions])
      this.#writeEntry(entry)
    }
    if (priced) this.#writeDraws(operation.entries, entries)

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
      .text(rareFields(operation, this.#keys, this.#partition))
    for (const { held, guaranteed = 0, unchecked = 0 } of entries) {
      this.#out.number(held).number(guaranteed).number(unchecked)
    }
  }

  /** `all` has the operation's own entries and their pools. */
  #writeDraws(own: Entry[], all: Entry[]): void {
    const draws = own.some(({ draw }) => draw)
    this.#out.index(draws ? own.length : 0)
    if (!draws) return
    for (const { draw } of own) {
      const pool = draw ? all.findIndex((one) => isSameCounter(one, draw.pool)) + 1 : 0
      this.#out
        .index(pool)
        .number(draw?.cost ?? 0)
        .number(draw?.per ?? 0)
    }
  }

  /** Other operations can only spend credits, whose quota is on the balance list already. */
  #listBalances(operation: Operation): void {
    const { id, origins }: Fields = operation
    const { balances, holding } = this.#context
    const list = ({ rule, draw }: Entry, isHeld: boolean, origin?: Origin): void => {
      const isPaid = origin?.paid.some(([grant]) => !isDraw(grant))
      if (isHeld || isPaid || id !== undefined) balances.add(rule.quota)
      if (isHeld) holding.add(rule.quota)
      if (draw) list(draw.pool, isHeld, origin?.pool)
    }
    operation.entries.forEach((entry, index) => list(entry, entry.held > 0, origins?.[index]))
  }

  #writeEntry({ namespace, name, balanceNamespace, group, rule, amount }: Entry): void {
    const { balances, holding } = this.#context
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
}
