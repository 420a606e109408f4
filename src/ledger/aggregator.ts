import { setImmediate as nextTurn } from 'node:timers/promises'
import {
  readRecord,
  termsField,
  type ChangeRecord,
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

/** Copies a substring, because V8 would otherwise keep the whole page of text in memory. */
function detach(text: string): string {
  return Buffer.from(text).toString()
}

/** Journal records, with the usage summed by tenant, label, period and hour. */
export class Aggregator {
  readonly changes: ChangeRecord[] = []
  /** How many totals it has, and the latest hour of any. */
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
      else if (record.type === 'sums') {
        for (const sum of record.sums)
          this.#add(this.#group(record, record.hour, sum), sum.tenant, sum, sum.firstAt, sum.lastAt)
      } else if (record.type === 'usage') {
        const { at, names } = record
        const group = this.#group(record, floorTo(at, HOUR), record)
        for (const name of names) {
          const end = name.search(/[:{]/)
          this.#add(group, end < 0 ? name : name.slice(0, end), record, at, at)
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
      if ((size += totals.length) < TOTALS_PER_SLICE) continue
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

  #add(group: Group, tenant: string, split: Split, firstAt: number, lastAt: number): void {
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
  }
}
