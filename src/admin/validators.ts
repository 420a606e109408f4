import { Vine, errors } from '@vinejs/vine'
import type { SchemaTypes } from '@vinejs/vine/types'
import { listOf, show } from '../errors.js'
import { InvalidInputException } from '../exceptions.js'
import { EXPORT_FORMATS } from '../ledger/export_formats.js'
import { WHOLE_NUMBER, idText, matchName, timeOf, wholeNumber } from '../plans/values.js'

/** Not the app's instance, whose messages and conversions it may have changed. */
const vine = new Vine()

type Field<T> = { schema: SchemaTypes; expected: string; value?: T }
type Values<Fields> = { [Name in keyof Fields]: Fields[Name] extends Field<infer T> ? T : never }

/** `read` gives `undefined` for a value that it cannot use. */
function field<T>(expected: string, read: (value: unknown) => T | undefined): Field<T> {
  const rule = vine.createRule((value, _, context) => {
    const parsed = read(value)
    if (parsed === undefined) context.report('', 'readable', context)
    else context.mutate(parsed, context)
  })
  return { expected, schema: vine.any().use(rule()) }
}

/** It may be left out. Vine would take `null` for that too, and `{ quota: null }` would reset all. */
function optional<T>({ schema, expected }: Field<T>): Field<T | undefined> {
  const any = schema.clone() as ReturnType<Vine['any']>
  return { expected, schema: any.parse((value) => (value === null ? false : value)).optional() }
}

function choice<T extends string>(names: readonly T[]): Field<T> {
  return field(`one of ${listOf(names)}`, (value) => matchName(value, names) as T | undefined)
}

function range(least: number, most: number): Field<number> {
  return field(`a whole number from ${least} to ${most}`, (value) => {
    const number = wholeNumber(value)
    return number !== undefined && number >= least && number <= most ? number : undefined
  })
}

function validator<Fields extends Record<string, Field<unknown>>>(
  fields: Fields
): (input: unknown) => Promise<Values<Fields>> {
  const names = Object.keys(fields)
  const schemas = Object.fromEntries(names.map((name) => [name, fields[name].schema]))
  const compiled = vine.compile(vine.object(schemas))

  return async (input) => {
    if (typeof input !== 'object' || input === null || Array.isArray(input)) {
      throw new InvalidInputException(`Send a JSON object, not ${show(input)}`)
    }
    const unknown = Object.keys(input).find((name) => !names.includes(name))
    if (unknown !== undefined) {
      throw new InvalidInputException(`Unknown field ${show(unknown)}. This takes ${listOf(names)}`)
    }
    try {
      return (await compiled.validate({ ...input })) as Values<Fields>
    } catch (error) {
      if (!(error instanceof errors.E_VALIDATION_ERROR)) throw error
      const [{ field: name }] = error.messages
      const given = Reflect.get(input, name)
      const found = given === undefined ? 'and is missing' : `not ${show(given)}`
      throw new InvalidInputException(`"${name}" must be ${fields[name].expected}, ${found}`)
    }
  }
}

const label = (value: unknown): string | undefined =>
  typeof value === 'string' && value.trim() ? value : undefined

const quota = field("a quota's name", label)
const id = field('a whole number or a text that is not empty', idText)
const DATE = 'an ISO 8601 date such as 2027-01-31'
/** As it was typed, since a bare date is a day in each period's own time zone. */
const day = field(DATE, (value) => (timeOf(value) === undefined ? undefined : (value as string)))
const date = field(DATE, (value) => {
  const time = timeOf(value)
  return time === undefined ? time : new Date(time)
})

export const validate = {
  nothing: validator({}),
  page: validator({
    page: optional(range(1, 1_000_000)),
    perPage: optional(range(1, 100)),
    quota: optional(quota),
  }),
  set: validator({ quota, value: field(WHOLE_NUMBER, wholeNumber) }),
  reset: validator({ quota: optional(quota) }),
  grant: validator({
    quota,
    amount: range(1, Number.MAX_SAFE_INTEGER),
    id: optional(id),
    expiresAt: optional(date),
  }),
  revoke: validator({ quota, id }),
  history: validator({
    quota,
    from: optional(date),
    to: optional(date),
    step: optional(choice(['hour', 'day', 'month'] as const)),
  }),
  subject: validator({
    per: field('what a quota counts per, such as "ip"', label),
    subject: id,
    tenant: optional(id),
    quota: optional(quota),
  }),
  export: validator({
    format: optional(choice(EXPORT_FORMATS)),
    from: optional(day),
    to: optional(day),
    since: optional(date),
    tenant: optional(id),
    quota: optional(quota),
  }),
}
