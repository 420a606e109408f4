import { quoteAll, show } from '../core/errors.js'
import { InvalidInputException } from '../core/exceptions.js'
import { idText } from '../core/input.js'
import { Options, type Expected, type Wording } from '../core/options.js'
import { expectedDate, parseTime } from '../core/parsers/date.js'
import { expectedNumber, wholeNumber } from '../core/parsers/number.js'
import { EXPORT_FORMATS } from '../ledger/export_formats.js'
import { groupBy, where } from './dimension_fields.js'

const WORDING: Wording = {
  unknownKey: (name, known) =>
    new InvalidInputException(`Unknown field ${show(name)}. This takes ${quoteAll(known)}`),
  wrongValue(name, expected, value) {
    if (!name) return new InvalidInputException(`Send a JSON object, not ${show(value)}`)
    const found = value === undefined ? 'and is missing' : `not ${show(value)}`
    return new InvalidInputException(`"${name}" must be ${expected}, ${found}`)
  },
}

type Field<T> = (input: Options, name: string) => T
type Values<Fields> = { [Name in keyof Fields]: Fields[Name] extends Field<infer T> ? T : never }

/** `parse` gives `undefined` for a value that it cannot use. */
function field<T>(expected: Expected, parse: (value: unknown) => T | undefined): Field<T> {
  return (input, name) => input.require(name, expected, parse)
}

/** It may be left out, but may not be `null`: `{ quota: null }` must not reset every quota. */
function optional<T>(read: Field<T>): Field<T | undefined> {
  return (input, name) => (input.get(name) === undefined ? undefined : read(input, name))
}

function choice<T extends string>(names: readonly T[]): Field<T | undefined> {
  return (input, name) => input.choice(name, names)
}

function range(least: number, most: number): Field<number> {
  const expected: Expected = (value) =>
    expectedNumber(value, `a whole number from ${least} to ${most}`)
  return field(expected, (value) => {
    const number = wholeNumber(value)
    return number !== undefined && number >= least && number <= most ? number : undefined
  })
}

function validator<Fields extends Record<string, Field<unknown>>>(
  fields: Fields
): (given: unknown) => Values<Fields> {
  return (given) => {
    const input = new Options(given, Object.keys(fields), WORDING)
    const values = Object.entries(fields).map(([name, read]) => [name, read(input, name)])
    return Object.fromEntries(values)
  }
}

const label = (value: unknown): string | undefined =>
  typeof value === 'string' && value.trim() ? value : undefined

const quota = field("a quota's name", label)
const id = field('a whole number or a text that is not empty', idText)
/** Stays a string, because a bare date means a day in each period's own time zone. */
const day = field(expectedDate, (value) =>
  parseTime(value) === undefined ? undefined : (value as string)
)
const date = field(expectedDate, (value) => {
  const time = parseTime(value)
  return time === undefined ? time : new Date(time)
})

const amount = field(expectedNumber, wholeNumber)
const per = field('what a quota counts per, such as "ip"', label)
const overridden = { quota, per: optional(per), subject: optional(id) }
const paging = { page: optional(range(1, 1_000_000)), perPage: optional(range(1, 100)) }

export const validate = {
  nothing: validator({}),
  page: validator({ ...paging, quota: optional(quota) }),
  overview: validator({ page: paging.page, refusedPage: paging.page }),
  search: validator({ text: field('a name or an id', label) }),
  deliveries: validator({
    ...paging,
    tenant: optional(id),
    state: choice(['failed', 'dismissed'] as const),
  }),
  deliveryIds: validator({
    ids: field('a list of 1 to 1,000 ids', (value) =>
      Array.isArray(value) && value.length > 0 && value.length <= 1000 && value.every(label)
        ? value.map((one: string) => one.trim())
        : undefined
    ),
  }),
  set: validator({ quota, value: amount, expected: optional(amount), dimensions: where }),
  reset: validator({ quota: optional(quota) }),
  grant: validator({
    quota,
    amount: range(1, Number.MAX_SAFE_INTEGER),
    id: optional(id),
    expiresAt: optional(date),
    coversOverage: (input, name) => input.flag(name),
  }),
  grants: validator({ quota: optional(quota) }),
  revoke: validator({ quota, id }),
  override: validator({
    ...overridden,
    limit: field('a whole number, "unlimited" or an object', (value) => value ?? undefined),
    until: optional(date),
    reason: optional(field('a text', label)),
  }),
  removeOverride: validator(overridden),
  periods: validator({ ...paging, quota }),
  period: validator({ quota, at: optional(date) }),
  changes: validator({
    ...paging,
    quota: optional(quota),
    from: optional(date),
    to: optional(date),
  }),
  history: validator({
    quota,
    from: optional(date),
    to: optional(date),
    step: choice(['hour', 'day', 'month'] as const),
    groupBy,
    where,
  }),
  subject: validator({
    per,
    subject: id,
    tenant: optional(id),
    quota: optional(quota),
  }),
  export: validator({
    format: choice(EXPORT_FORMATS),
    from: optional(day),
    to: optional(day),
    since: optional(date),
    groupBy,
    tenant: optional(id),
    quota: optional(quota),
  }),
}
