const FIELDS = ['username', 'password', 'sentinelUsername', 'sentinelPassword'] as const

type Field = (typeof FIELDS)[number]
/** The config may have a password as a `Secret`. */
type Credentials = Partial<Record<Field, string | { release(): string }>>
type Released = Partial<Record<Field, string>>

/** Reads each place where the app may change its login. If several have changed, the last counts. */
export type LoginSources = () => (Credentials | undefined)[]

/** ioredis has null for what the config leaves out. */
function released(value: Credentials[Field] | null): string | undefined {
  return typeof value === 'object' ? value?.release() : value
}

/** The app's latest login. With IAM or Entra tokens, the first one soon stops working. */
export class Login {
  #sources: LoginSources
  #first: Released = {}
  #latest: Released
  /** For each source, what it had when it was last read. */
  #seen: Released[] = []

  constructor(first: Credentials, sources: LoginSources) {
    for (const field of FIELDS) this.#first[field] = released(first[field])
    this.#latest = { ...this.#first }
    this.#sources = sources
  }

  /** Has these ioredis options give the latest login. ioredis reads them for each connection. */
  supply(options: Credentials): void {
    for (const field of FIELDS) {
      const get = (): string | undefined => this.#read(field)
      Object.defineProperty(options, field, { get, enumerable: true, configurable: true })
    }
  }

  /** An app may update just one of the sources, so only a change counts. */
  #read(field: Field): string | undefined {
    this.#sources().forEach((source, index) => {
      if (!source) return
      const seen = (this.#seen[index] ??= { ...this.#first })
      const value = released(source[field])
      if (value !== seen[field]) this.#latest[field] = seen[field] = value
    })
    return this.#latest[field]
  }
}
