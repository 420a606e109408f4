/**
 * The journal's records, and the tab-separated lines that stores keep them as. A line's first field
 * is its type. `lua/journal.lua` writes the same lines.
 */
import type { Override } from './types.js'

/** How some units are paid for. A refund has negative parts. Forgiven overage sums to zero. */
export type Split = { included: number; credits: number; overage: number }

/** What a rule's usage records have in common. It is JSON, which the client writes once. */
export type Label = {
  quota: string
  /** The counter type, as in the counter's key. */
  type: string
  /** The caller's period, where it is not the UTC day, and its time zone. */
  window?: [start: number, end: number]
  zone?: string
  /** The caller's limit, if usage above it is overage. */
  limit?: number
  /** The tenant's id, where the counter's name has only its digest. */
  tenant?: string
}

/** A period as the store has it, which may differ from the caller's. */
export type PeriodTerms = { id: number; start: number; end: number; limit: number }

/** The same usage on each of several counters. */
export type UsageRecord = Split & {
  type: 'usage'
  label: string
  at: number
  /**
   * The store's period. A boolean means to use the label's: `true` if its limit was current at `at`,
   * and `false` if it may be stale.
   */
  terms: PeriodTerms | boolean
  /** The tenant's part of each key, then `:` and the subject's, and the dimensions as JSON. */
  names: string[]
}

/** A refund, or something that an operator did. */
export type Audit = {
  action: 'set' | 'reset' | 'grant' | 'revoke' | 'refund' | 'override' | 'removeOverride'
  tenantId: string
  quota: string
  subject?: string
  actor?: string
  /** What the usage was set to. */
  value?: number
  grantId?: string
  expiresAt?: number
  /** An override's. JSON has `null` for unlimited. */
  limit?: Override['limit']
  reason?: string
  /** Part of the previous record's change. A quota with no mode has a counter and a snapshot. */
  continues?: true
}

export type ChangeRecord = { type: 'change'; audit: string; at: number; amount: number }

/** One tenant's usage, with the times of its first and last record. */
export type Sum = Split & {
  tenant: string
  firstAt: number
  lastAt: number
  /** How much of it had each combination of dimensions, by the combination's JSON. */
  dimensions?: Map<string, number>
}

/** What compaction leaves of the usage records of one hour that have the same label and terms. */
export type SumsRecord = Pick<UsageRecord, 'label' | 'terms'> & {
  type: 'sums'
  hour: number
  sums: Sum[]
}

/** A snapshot's level after a change. */
export type LevelRecord = { type: 'level'; label: string; at: number; level: number; name: string }

export type JournalRecord = UsageRecord | ChangeRecord | SumsRecord | LevelRecord

const OUTDATED = '?'

export function termsField(terms: UsageRecord['terms']): string {
  if (typeof terms === 'boolean') return terms ? '' : OUTDATED
  return `${terms.id},${terms.start},${terms.end},${terms.limit}`
}

export function usageLine(
  label: string,
  at: number,
  { included, credits, overage }: Split,
  terms: UsageRecord['terms'],
  name: string
): string {
  return `u\t${label}\t${at}\t${included}\t${credits}\t${overage}\t${termsField(terms)}\t${name}`
}

export function levelLine(label: string, at: number, level: number, name: string): string {
  return `l\t${label}\t${at}\t${level}\t${name}`
}

export function changeLine(audit: string, at: number, amount: number): string {
  return `c\t${audit}\t${at}\t${amount}`
}

export function sumsLine({ label, terms, hour, sums }: Omit<SumsRecord, 'type'>): string {
  const fields = sums.map(({ tenant, included, credits, overage, firstAt, lastAt, dimensions }) => {
    let text = `${tenant},${included},${credits || ''},${overage || ''},${firstAt - hour},${lastAt - firstAt || ''}`
    for (const [values, amount] of dimensions ?? []) text += `\t${values}${amount}`
    return text
  })
  return `s\t${label}\t${hour}\t${termsField(terms)}\t${fields.join('\t')}`
}

function readSum(field: string, hour: number): Sum {
  const [tenant, ...numbers] = field.split(',')
  const [included, credits, overage, first, length] = numbers.map(Number)
  return {
    tenant,
    included,
    credits,
    overage,
    firstAt: hour + first,
    lastAt: hour + first + length,
  }
}

/** A field that starts with JSON is the share of the sum before it that had those dimensions. */
function readSums(fields: string[], hour: number): Sum[] {
  const sums: Sum[] = []
  for (const field of fields) {
    const end = field.lastIndexOf('}') + 1
    if (end === 0) sums.push(readSum(field, hour))
    else (sums.at(-1)!.dimensions ??= new Map()).set(field.slice(0, end), Number(field.slice(end)))
  }
  return sums
}

function readTerms(field: string): UsageRecord['terms'] {
  if (field === '' || field === OUTDATED) return field === ''
  const [id, start, end, limit] = field.split(',').map(Number)
  return { id, start, end, limit }
}

export function readRecord(line: string): JournalRecord {
  const fields = line.split('\t')
  const [type, text, at, amount] = fields
  if (type === 's') {
    const hour = Number(at)
    const sums = readSums(fields.slice(4), hour)
    return { type: 'sums', label: text, terms: readTerms(fields[3]), hour, sums }
  }
  if (type === 'c') return { type: 'change', audit: text, at: Number(at), amount: Number(amount) }
  if (type === 'l') {
    return { type: 'level', label: text, at: Number(at), level: Number(amount), name: fields[4] }
  }
  if (type !== 'u') {
    throw new Error(
      'The journal has a record of an unknown type: stop the processes of any other release'
    )
  }
  return {
    type: 'usage',
    label: text,
    at: Number(at),
    included: Number(amount),
    credits: Number(fields[4]),
    overage: Number(fields[5]),
    terms: readTerms(fields[6]),
    names: fields.slice(7),
  }
}
