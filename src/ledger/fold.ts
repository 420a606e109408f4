import { AUDIT_MARK, journalLine } from './journal_lines.js'

/** `order` is the number of the last line that charged the key, or 0 if none did. */
export type Total = { amount: number; covered: number; order: number }
export type Group = { label: string; time: number; totals: Map<string, Total> }

/** Journal lines, summed by label, hour and key. */
export class Fold {
  readonly groups = new Map<string, Group>()
  /** Each as its line. */
  readonly audits: string[] = []
  #lines = 0
  #prefix: string

  /** `prefix` is taken off the keys that have it. */
  constructor(prefix: string = '') {
    this.#prefix = prefix
  }

  add(text: string): this {
    for (const line of text.split('\n')) {
      if (line.startsWith(AUDIT_MARK)) this.audits.push(line.replace(`\t${this.#prefix}`, '\t'))
      else if (line) this.#addUsage(line)
    }
    return this
  }

  /** The same as journal lines again, in the order of each key's last charge. */
  toText(): string {
    const lines: [number, string][] = []
    for (const { label, time, totals } of this.groups.values()) {
      for (const [key, { amount, covered, order }] of totals) {
        lines.push([order, journalLine(label, time, amount, covered, [key])])
      }
    }
    const sorted = lines.sort((a, b) => a[0] - b[0]).map(([, line]) => line)
    return sorted.concat(this.audits).join('\n')
  }

  #addUsage(line: string): void {
    const head = line.split('\t', 4)
    const [label, time] = head
    const [amount, covered] = [Number(head[2]), Number(head[3])]
    const name = `${time} ${label}`
    let group = this.groups.get(name)
    if (!group) this.groups.set(name, (group = { label, time: Number(time), totals: new Map() }))

    const order = ++this.#lines
    // The keys of one line are all spelled by the store, or all by `toText`.
    let start = `${head.join('\t')}\t`.length
    const skipped = line.startsWith(this.#prefix, start) ? this.#prefix.length : 0
    while (start < line.length) {
      const tab = line.indexOf('\t', start)
      const end = tab < 0 ? line.length : tab
      const key = line.slice(start + skipped, end)
      let total = group.totals.get(key)
      // A slice would keep the whole page of text alive.
      if (!total)
        group.totals.set(Buffer.from(key).toString(), (total = { amount: 0, covered: 0, order: 0 }))
      total.amount += amount
      total.covered += covered
      if (amount > 0) total.order = order
      start = end + 1
    }
  }
}
