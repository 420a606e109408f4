import type { Entry, Reading } from '../../core/operations.js'
import { LastReading, type Asked } from './last_reading.js'
import type { LocalCounter } from './local_counter.js'
import { Recent } from './recent.js'
import {
  RoutineReadings,
  isRoutine,
  type Counted,
  type RoutineReading,
} from './routine_readings.js'

type Named = Pick<Entry, 'namespace' | 'name' | 'rule'>

const ENFORCED: Asked = { enforcement: 'enforce' }
const FORCED: Asked = { enforcement: 'force' }

export class KnownCounter extends LastReading {
  /** Set from the first call that the store did not answer, until it answers again. */
  local: LocalCounter | undefined = undefined
  /** Routine readings before this position are older than its own. */
  position = 0
}

/** The last readings of the counters that were used last: at least `size`, and at most twice that. */
export class KnownCounters {
  #counters: Recent<KnownCounter>
  #routine: RoutineReadings

  constructor(size: number) {
    this.#counters = new Recent(size)
    // The ring is the smaller, so that draining it does not push out what is newer.
    this.#routine = new RoutineReadings(Math.floor(0.75 * size), (one) => this.#keep(one))
  }

  /** `charge` is the operation that got the reading, if it was one. `wrote`: it was applied. */
  learn(
    entry: Counted,
    reading: Reading,
    at: number,
    charge?: Asked,
    wrote: boolean = false
  ): void {
    if (wrote && entry.amount > 0 && isRoutine(entry, reading)) {
      return this.#routine.add(entry, reading, at, charge!.enforcement === 'enforce')
    }
    const known = this.peek(entry) ?? this.add(entry)
    known.position = this.#routine.written
    known.local = undefined
    known.update(entry, reading, at, charge, wrote)
  }

  get(entry: Named): KnownCounter | undefined {
    this.#routine.drain()
    return this.peek(entry)
  }

  /** Faster than `get`, but it may miss routine readings. Those have no holds. */
  peek({ namespace, name }: Named): KnownCounter | undefined {
    return this.#counters.get(namespace, name)
  }

  /** Adds a counter with no usage. */
  add({ namespace, name, rule }: Named): KnownCounter {
    return this.#counters.add(namespace, name, new KnownCounter(rule))
  }

  delete({ namespace, name }: Named): void {
    this.#routine.drain()
    this.#counters.delete(namespace, name)
  }

  /** Deletes the counters of the subjects of this entry's tenant. */
  deleteSubjects({ namespace, name }: Named): void {
    this.#routine.drain()
    this.#counters.deleteStartingWith(namespace, `${name}:`)
  }

  deleteWhere(test: (namespace: string, name: string) => boolean): void {
    this.#routine.drain()
    this.#counters.deleteWhere(test)
  }

  age(): void {
    this.#routine.drain()
    this.#counters.age()
  }

  #keep(routine: RoutineReading): void {
    const known = this.peek(routine) ?? this.add(routine)
    if (routine.position < known.position) return
    const { rule, amount, used, resetAt, at, isEnforced } = routine
    const reading: Reading = {
      used,
      covered: 0,
      held: 0,
      credits: 0,
      overage: 0,
      generation: 0,
      resets: 0,
      resetAt,
      retryAt: 0,
      moved: 0,
      paid: [],
    }
    known.local = undefined
    known.update({ rule, amount, held: 0 }, reading, at, isEnforced ? ENFORCED : FORCED, true)
  }
}
