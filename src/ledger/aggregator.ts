import { NOTHING } from '../core/counters/charges.js'
import {
  backupLine,
  changeLine,
  readRecord,
  termsField,
  usageLine,
  type ChangeRecord,
  type Split,
  type UsageRecord,
} from '../core/journal_records.js'
import { HOUR, floorTo } from '../core/windows/duration.js'

/** `order` numbers its last record, to sort records that have the same time. */
export type Total = Split & { firstAt: number; lastAt: number; order: number }

export type Group = Pick<UsageRecord, 'label' | 'terms'> & {
  hour: number
  /** Refunds and downward corrections are summed apart, since they can belong to an earlier row. */
  isNegative: boolean
  totals: Map<string, Total>
}

/** Copies a substring, because V8 would otherwise keep the whole page of text in memory. */
function detach(text: string): string {
  return Buffer.from(text).toString()
}

/** Journal records, with the usage summed by label, period, hour and counter. */
export class Aggregator {
  readonly groups = new Map<string, Group>()
  readonly changes: ChangeRecord[] = []
  readonly backups = new Set<string>()
  #records = 0

  add(text: string): this {
    for (const line of text.split('\n')) {
      if (!line) continue
      const record = readRecord(line)
      if (record.type === 'usage') this.#addUsage(record)
      else if (record.type === 'change') this.changes.push(record)
      else for (const key of record.keys) this.backups.add(detach(key))
    }
    return this
  }

  /** Writes the sums as journal lines, in the order of each counter's last record. */
  toText(): string {
    const usage: [number, string][] = []
    for (const { label, terms, isNegative, totals } of this.groups.values()) {
      for (const [name, total] of totals) {
        const { firstAt, lastAt, order } = total
        if (firstAt < lastAt && !isNegative)
          usage.push([0, usageLine(label, firstAt, NOTHING, terms, name)])
        usage.push([order, usageLine(label, lastAt, total, terms, name)])
      }
    }
    return [
      ...usage.sort((a, b) => a[0] - b[0]).map(([, line]) => line),
      ...this.changes.map(({ audit, at, amount }) => changeLine(audit, at, amount)),
      ...Array.from(this.backups, backupLine),
    ].join('\n')
  }

  #addUsage({ label, terms, at, included, credits, overage, names }: UsageRecord): void {
    const hour = floorTo(at, HOUR)
    const isNegative = included + credits + overage < 0
    const key = `${hour} ${isNegative} ${termsField(terms)} ${label}`
    let group = this.groups.get(key)
    if (!group) {
      group = { label: detach(label), terms, hour, isNegative, totals: new Map() }
      this.groups.set(detach(key), group)
    }

    const order = ++this.#records
    for (const name of names) {
      let total = group.totals.get(name)
      if (!total) {
        total = { included: 0, credits: 0, overage: 0, firstAt: at, lastAt: at, order }
        group.totals.set(detach(name), total)
      }
      total.included += included
      total.credits += credits
      total.overage += overage
      total.firstAt = Math.min(total.firstAt, at)
      total.lastAt = Math.max(total.lastAt, at)
      total.order = order
    }
  }
}
