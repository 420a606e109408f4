import { setImmediate as nextTurn } from 'node:timers/promises'
import {
  readRecord,
  termsField,
  type ChangeRecord,
  type LevelRecord,
  type Split,
  type Sum,
  type UsageRecord,
} from '../core/journal_records.js'
import { HOUR, floorTo } from '../core/windows/duration.js'

/** Few enough that working through a slice does not hold up the app. */
const TOTALS_PER_SLICE = 2000
const CHARACTERS_PER_TURN = 200_000

export type Group = Pick<UsageRecord, 'label' | 'terms'> & { hour: number; isNegative: boolean }

export type Total = Sum & { group: Group }

/** A level's changes in one hour: the highest, and the last at `at`. */
export type Levels = Omit<LevelRecord, 'type'> & { peak: number }

/** Copies a substring, because V8 would otherwise keep the whole page of text in memory. */
function detach(text: string): string {
  return Buffer.from(text).toString()
}

/** Journal records, with the usage summed by tenant, label, period and hour. */
export class Aggregator {
  readonly changes: ChangeRecord[] = []
  /** By counter and hour, in the order of their last records. */
  readonly levels = new Map<string, Levels>()
  /** How many totals, combinations and levels it has, and the latest hour of any. */
  size = 0
  lastHour = 0

  #groups = new Map<string, Group>()
  /** Each tenant's totals, in the order of their last records. That decides which limit is newest. */
  #tenants = new Map<string, Total[]>()

  async addAll(pages: Iterable<string> | AsyncIterable<string>): Promise<void> {
    let characters = 0
    for await (const page of pages) {
      this.add(page)
      if ((characters += page.length) > CHARACTERS_PER_TURN) characters = await nextTurn(0)
    }
  }

  add(text: string): this {
    for (const line of text.split('\n')) {
      if (!line) continue
      const record = readRecord(line)
      if (record.type === 'change') this.changes.push(record)
      else if (record.type === 'level') this.#addLevel(record)
      else if (record.type === 'sums') {
        for (const sum of record.sums) {
          const group = this.#group(record, record.hour, sum)
          const total = this.#add(group, sum.tenant, sum, sum.firstAt, sum.lastAt)
          for (const [values, amount] of sum.dimensions ?? []) this.#addShare(total, values, amount)
        }
      } else {
        const { at, names } = record
        const amount = record.included + record.credits + record.overage
        const group = this.#group(record, floorTo(at, HOUR), record)
        for (const name of names) {
          const end = name.search(/[:{]/)
          const total = this.#add(group, end < 0 ? name : name.slice(0, end), record, at, at)
          const values = end < 0 ? end : name.indexOf('{', end)
          if (values >= 0 && amount !== 0) this.#addShare(total, name.slice(values), amount)
        }
      }
    }
    return this
  }

  /** The totals of a few whole tenants at a time. */
  *slices(): Generator<Total[][]> {
    let [slice, size]: [Total[][], number] = [[], 0]
    for (const totals of this.#tenants.values()) {
      slice.push(totals)
      for (const { dimensions } of totals) size += 1 + (dimensions?.size ?? 0)
      if (size < TOTALS_PER_SLICE) continue
      yield slice
      ;[slice, size] = [[], 0]
    }
    if (size > 0) yield slice
  }

  #group({ label, terms }: Pick<Group, 'label' | 'terms'>, hour: number, split: Split): Group {
    // Refunds and downward corrections are summed apart, since they can belong to an earlier row.
    const isNegative = split.included + split.credits + split.overage < 0
    const key = `${hour} ${isNegative} ${termsField(terms)} ${label}`
    let group = this.#groups.get(key)
    if (!group) {
      this.#groups.set(detach(key), (group = { label: detach(label), terms, hour, isNegative }))
      this.lastHour = Math.max(this.lastHour, hour)
    }
    return group
  }

  #add(group: Group, tenant: string, split: Split, firstAt: number, lastAt: number): Total {
    const totals = this.#tenants.get(tenant)
    let total = totals?.[totals.length - 1]
    if (total?.group !== group) {
      const index = totals?.findLastIndex((one) => one.group === group) ?? -1
      tenant = total?.tenant ?? detach(tenant)
      total =
        index >= 0
          ? totals!.splice(index, 1)[0]
          : { group, tenant, included: 0, credits: 0, overage: 0, firstAt, lastAt }
      if (index < 0) this.size++
      if (totals) totals.push(total)
      else this.#tenants.set(tenant, [total])
    }
    total.included += split.included
    total.credits += split.credits
    total.overage += split.overage
    total.firstAt = Math.min(total.firstAt, firstAt)
    total.lastAt = Math.max(total.lastAt, lastAt)
    return total
  }

  #addShare(total: Total, values: string, amount: number): void {
    const known = (total.dimensions ??= new Map()).get(values)
    if (known === undefined) this.size++
    total.dimensions.set(known === undefined ? detach(values) : values, (known ?? 0) + amount)
  }

  #addLevel({ label, at, level, name }: LevelRecord): void {
    // A subject's level is not the tenant's.
    if (name.includes(':')) return
    const hour = floorTo(at, HOUR)
    const key = detach(`${hour} ${name} ${label}`)
    const known = this.levels.get(key) ?? { label: detach(label), name: detach(name), peak: 0 }
    if (!this.levels.delete(key)) this.size++
    this.levels.set(key, { ...known, at, level, peak: Math.max(known.peak, level) })
    this.lastHour = Math.max(this.lastHour, hour)
  }
}
