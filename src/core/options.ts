import { invalidArgument, invalidConfig, quoteAll, show } from './errors.js'
import { matchName } from './input.js'
import { expectedDuration, parseDuration } from './parsers/duration.js'

/** What to ask for in place of a wrong value. A function can name what is wrong with it. */
export type Expected = string | ((value: unknown) => string)

/** The error messages for one kind of input. `path` is empty for the input as a whole. */
export type Wording = {
  unknownKey(path: string, known: string[]): Error
  wrongValue(path: string, expected: string, value: unknown): Error
}

export const CONFIG_WORDING: Wording = {
  unknownKey: (path, known) => invalidConfig(path, `unknown key. Use one of ${quoteAll(known)}`),
  wrongValue: (path, expected, value) =>
    invalidConfig(path || 'config/multitenancy.ts', `give ${expected}, not ${show(value)}`),
}

/** The options of a function that the app calls, such as a middleware. */
export function functionOptions(name: string, options: unknown, known?: string[]): Options {
  return new Options(options, known, {
    unknownKey: (key, all) =>
      invalidArgument(`${name} has no option "${key}". Use ${quoteAll(all)}`),
    wrongValue: (key, expected, value) =>
      invalidArgument(
        `${name} needs ${expected} as ${key ? `"${key}"` : 'its options'}, not ${show(value)}`
      ),
  })
}

/**
 * Validates an object of options: the config, a middleware's, or an operator's input. The first two
 * are read synchronously, which VineJS cannot do.
 */
export class Options {
  readonly values: Record<string, unknown>
  #wording: Wording
  #path: string

  /** Without `known`, any key is allowed. */
  constructor(value: unknown, known: string[] | undefined, wording: Wording, path: string = '') {
    this.#wording = wording
    this.#path = path
    if (typeof value !== 'object' || value === null || Array.isArray(value)) {
      throw wording.wrongValue(path, 'an object', value)
    }
    this.values = value as Record<string, unknown>
    const unknown = known && this.keys.find((key) => !known.includes(key))
    if (unknown !== undefined) throw wording.unknownKey(this.path(unknown), known!)
  }

  get keys(): string[] {
    return Object.keys(this.values)
  }

  get(key: string): unknown {
    return Object.hasOwn(this.values, key) ? this.values[key] : undefined
  }

  path(key: string): string {
    return this.#path ? `${this.#path}.${key}` : key
  }

  /** A nested object. A missing one reads as empty. */
  section(key: string, known?: string[]): Options {
    const value = this.get(key)
    return new Options(value === undefined ? {} : value, known, this.#wording, this.path(key))
  }

  /** `parse` returns `undefined` for a wrong value. */
  require<T>(key: string, expected: Expected, parse: (value: unknown) => T | undefined): T {
    const value = this.get(key)
    const parsed = parse(value)
    if (parsed !== undefined) return parsed
    const wanted = typeof expected === 'string' ? expected : expected(value)
    throw this.#wording.wrongValue(this.path(key), wanted, value)
  }

  /** Like `require`, but returns `undefined` if the key is not set. */
  read<T>(
    key: string,
    expected: Expected,
    parse: (value: unknown) => T | undefined
  ): T | undefined {
    return this.get(key) === undefined ? undefined : this.require(key, expected, parse)
  }

  choice<T extends string>(key: string, choices: readonly T[]): T | undefined {
    return this.read(key, `one of ${quoteAll(choices)}`, (value) => matchName(value, choices) as T)
  }

  flag(key: string): boolean {
    const parse = (value: unknown): boolean | undefined =>
      typeof value === 'boolean' ? value : undefined
    return this.read(key, 'true or false', parse) ?? false
  }

  text(key: string): string | undefined {
    return this.read(key, 'a string', (value) => (typeof value === 'string' ? value : undefined))
  }

  duration(key: string): number | undefined {
    return this.read(key, expectedDuration, parseDuration)
  }

  list<T>(key: string, expected: string, isItem: (item: unknown) => item is T): T[] {
    const parse = (value: unknown): T[] | undefined =>
      Array.isArray(value) && value.every(isItem) ? value : undefined
    return this.read(key, expected, parse) ?? []
  }

  callback<T>(key: string): T | undefined {
    return this.read(key, 'a function', (value) =>
      typeof value === 'function' ? (value.bind(this.values) as T) : undefined
    )
  }
}
