// Journal lines of format 1, added to the tables of format 1 as release 0.1 would have.
import { decodeKeyPart, keyPart } from '../core/keys.js'
import { DAY, floorTo } from '../core/windows/duration.js'
import { ADD_TO_USAGE, USAGE_KEY } from '../ledger/repository.js'
import { newest } from '../ledger/totals.js'
import type { Row, Session } from '../stores/sql/session.js'

type Label = { s?: 1; p?: [start: number, end: number]; l?: number; t?: string; q?: string }
type Sum = Row & { amount: number }

/** Redis wrote each key with its prefix, which may have colons and braces of its own. */
function splitKey(key: string): string[] {
  return /\}([cbl]):([^:{}]+):([^:{}]*)(?::([^:{}]+))?$/.exec(key)?.slice(1) ?? []
}

export class OldJournal {
  #usage = new Map<string, Sum>()
  #periods = new Map<string, Sum & { covered: number; charged_at: number }>()
  #changes: Sum[] = []
  #lastReset = ''

  add(text: string): void {
    for (const line of text.split('\n').filter(Boolean)) {
      const [head, time, amount, covered, ...keys] = line.split('\t')
      if (head.startsWith('!')) {
        this.#addChange(head.slice(1), Number(time), Number(amount), keys[0])
        continue
      }
      const label = JSON.parse(head) as Label
      for (const key of label.s ? [] : keys)
        this.#addUsage(label, Number(time), Number(amount), Number(covered), key)
    }
  }

  async write(session: Session): Promise<void> {
    await session.upsert('quota_usage', USAGE_KEY, [...this.#usage.values()], ADD_TO_USAGE)
    await session.upsert('quota_periods', USAGE_KEY, [...this.#periods.values()], {
      amount: 'old.amount + new.amount',
      covered: 'old.covered + new.covered',
      changed: 'new.changed',
      ends_at: newest('ends_at', 'charged_at'),
      plan_limit: newest('plan_limit', 'charged_at'),
      charged_at: newest('charged_at', 'charged_at'),
    })
    await session.insert('quota_changes', this.#changes)
  }

  #addUsage(label: Label, hour: number, amount: number, covered: number, key: string): void {
    const [letter, quota, tenant] = splitKey(key)
    // Setting a snapshot says nothing about the allowance of a counter with the same name.
    if (letter === 'l') covered = 0
    if (amount === 0 && covered === 0) return

    const hourKey = [tenant, quota, hour].join(' ')
    const used = amount + (this.#usage.get(hourKey)?.amount ?? 0)
    if (amount !== 0) this.#usage.set(hourKey, { tenant, quota, starts_at: hour, amount: used })

    const [start, end] = label.p ?? [floorTo(hour, DAY), floorTo(hour, DAY) + DAY]
    const periodKey = [tenant, quota, start].join(' ')
    const before = this.#periods.get(periodKey)
    const terms = { ends_at: end, plan_limit: label.l ?? null, charged_at: amount > 0 ? hour : 0 }
    const names = label.t || label.q ? JSON.stringify({ tenant: label.t, quota: label.q }) : null
    this.#periods.set(periodKey, {
      ...{ tenant, quota, starts_at: start, full_names: names, changed: 1 },
      ...(before && before.charged_at > terms.charged_at ? before : terms),
      amount: amount + (before?.amount ?? 0),
      covered: covered + (before?.covered ?? 0),
    })
  }

  #addChange(json: string, at: number, amount: number, key: string): void {
    const { tenantId, ...audit } = JSON.parse(json) as { tenantId: string; action: string }
    const [letter, quota, tenant, subject] = splitKey(key)
    // Resetting a quota with no mode wrote two lines, for its counter and its snapshot. Merge them.
    const reset = audit.action === 'reset' ? [quota, tenant, subject].join(' ') : ''
    if (reset && letter === 'l' && reset === this.#lastReset)
      this.#changes.at(-1)!.amount ||= amount
    else {
      const details = JSON.stringify({ ...audit, subject: subject && decodeKeyPart(subject) })
      this.#changes.push({ tenant: keyPart(tenantId), quota, made_at: at, amount, details })
    }
    this.#lastReset = letter === 'l' ? '' : reset
  }
}
