import type { Entry } from '../../core/operations.js'
import { LastReading } from './last_reading.js'
import type { LocalCounter } from './local_counter.js'
import { Recent } from './recent.js'

const TENANT_COUNTERS = 50_000
export const SUBJECT_COUNTERS = 20_000

export class KnownCounter extends LastReading {
  /** Set from the first call that the store did not answer, until it answers again. */
  local: LocalCounter | undefined = undefined
}

/** The counters that were used last. Subjects' are kept apart, so a flood of those spares tenants'. */
export class KnownCounters {
  #ofTenants = new Recent<KnownCounter>(TENANT_COUNTERS)
  #ofSubjects = new Recent<KnownCounter>(SUBJECT_COUNTERS)

  get(entry: Entry): KnownCounter | undefined {
    return this.#poolOf(entry).get(entry.namespace, entry.name)
  }

  /** Adds a counter with no usage. */
  add(entry: Entry): KnownCounter {
    return this.#poolOf(entry).add(entry.namespace, entry.name, new KnownCounter(entry.rule))
  }

  delete(entry: Entry): void {
    this.#poolOf(entry).delete(entry.namespace, entry.name)
  }

  /** Deletes the counters of the subjects of this entry's tenant. */
  deleteSubjects({ namespace, name }: Entry): void {
    this.#ofSubjects.deleteStartingWith(namespace, `${name}:`)
  }

  age(): void {
    this.#ofTenants.age()
    this.#ofSubjects.age()
  }

  #poolOf({ subject }: Entry): Recent<KnownCounter> {
    return subject === undefined ? this.#ofTenants : this.#ofSubjects
  }
}
