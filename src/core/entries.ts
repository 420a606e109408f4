import { drawnAt } from './counters/pools.js'
import type { Label } from './journal_records.js'
import { markerKey } from './keys.js'
import {
  UNKNOWN_GENERATION,
  type Entry,
  type Operation,
  type Origin,
  type RecordOperation,
  type Rule,
} from './operations.js'
import { windowAt } from './windows/schedule.js'

/** Sets the fields that follow from the rule's window at `now`. `label` is for the journal. */
export function setWindow(rule: Rule, label: Label | undefined, now: number): Rule {
  const { schedule } = rule
  if (schedule) {
    const { start, end } = windowAt(schedule, now)
    rule.start = start
    rule.end = end
    rule.guessed = 'start' in schedule && schedule.start !== start
    if (label && rule.billed) label.window = [start, end]
  }
  rule.ledger = label && JSON.stringify(label)
  return rule
}

/** The rule itself or, if `now` is outside its window, a copy with the window of `now`. */
export function ruleAt(rule: Rule, now: number): Rule {
  if (rule.end === 0 || (rule.start <= now && now < rule.end)) return rule
  return setWindow({ ...rule }, rule.ledger ? JSON.parse(rule.ledger) : undefined, now)
}

export function counterKey({ namespace, name }: Entry): string {
  return namespace + name
}

export function isSameCounter(one: Entry, other: Entry): boolean {
  return one.namespace === other.namespace && one.name === other.name
}

/** An entry for the same counter with other amounts, in the window of `now`. */
export function entryWith(entry: Entry, amount: number, held: number, now: number): Entry {
  const { namespace, name, balanceNamespace, group, shard, tenantId, subject } = entry
  const rule = ruleAt(entry.rule, now)
  const copy: Entry = {
    namespace,
    name,
    balanceNamespace,
    group,
    shard,
    tenantId,
    subject,
    rule,
    amount,
    held,
  }
  if (entry.dimensions) copy.dimensions = entry.dimensions
  if (entry.distinct) copy.distinct = entry.distinct
  if (entry.draw) copy.draw = { ...entry.draw, pool: entryWith(entry.draw.pool, 0, 0, now) }
  return copy
}

/** The entries, followed by those of their pools that are not among them. */
export function withPools(entries: Entry[]): Entry[] {
  let all = entries
  for (const { draw } of entries) {
    if (draw && !all.some((one) => isSameCounter(one, draw.pool))) all = all.concat([draw.pool])
  }
  return all
}

/** When the operation happened, if it is about the past. */
export function pastTime(operation: Operation): number | undefined {
  return 'at' in operation ? operation.at : undefined
}

/** Gives the operation's entries the windows of `now`, or of its own time if that is earlier. */
export function moveToTime(operation: Operation, now: number): void {
  if ('at' in operation && operation.at !== undefined) {
    now = operation.at = Math.min(operation.at, now)
  }
  for (const entry of operation.entries) {
    entry.rule = ruleAt(entry.rule, now)
    if (entry.draw) entry.draw.pool.rule = ruleAt(entry.draw.pool.rule, now)
  }
}

/** What a refund of this entry needs. There is no reading if the store was unreachable. */
export function chargeOrigin({ amount, draw }: Entry, reading: Origin | undefined): Origin {
  const { used = amount, generation = UNKNOWN_GENERATION, paid = [] } = reading ?? {}
  const origin: Origin = { used, generation, paid }
  if (!draw) return origin
  // Nobody saw who paid. If the pool did, it was at this price and not at a later call's.
  if (generation === UNKNOWN_GENERATION) origin.paid = [drawnAt(draw, amount)]
  origin.pool = chargeOrigin(draw.pool, reading?.pool)
  return origin
}

/** The least that a shard can be asked. */
export function blankRead(shard: number): RecordOperation {
  return { type: 'record', shard, entries: [], key: markerKey(shard, 'record', '') }
}
