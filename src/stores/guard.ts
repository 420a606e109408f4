import { show } from '../core/errors.js'
import { VERDICTS, type Operation, type Outcome, type Reading } from '../core/operations.js'
import { bugIn, faultIfBug } from './bugs.js'
import type { Batch, BatchResult, QuotaStore } from './contract.js'

function isReading(reading: Reading | undefined): boolean {
  return Number.isFinite(reading?.used) && Number.isFinite(reading?.retryAt)
}

function isOutcome(outcome: Outcome | undefined, { type, entries }: Operation): boolean {
  if (!outcome || !VERDICTS.includes(outcome.verdict)) return false
  const { verdict, at, readings, text } = outcome
  if (!Number.isFinite(at) || typeof text !== 'string' || !Array.isArray(readings)) return false
  const isDecision = type === 'charge' && (verdict === 'applied' || verdict === 'refused')
  return readings.every(isReading) && (!isDecision || readings.length === entries.length)
}

/** Describes what is wrong with a result, if anything is. */
function findFlaw(result: BatchResult | null, { operations }: Batch): string | undefined {
  if (!result || !Number.isFinite(result.now) || !Array.isArray(result.outcomes)) {
    return `${show(result)}, not { now, outcomes }`
  }
  const { outcomes } = result
  if (outcomes.length !== operations.length) {
    return `${outcomes.length} outcomes for a batch of ${operations.length}`
  }
  const index = operations.findIndex((operation, at) => !isOutcome(outcomes[at], operation))
  return index < 0 ? undefined : `a malformed outcome, ${show(outcomes[index])}`
}

function guardedMethods(store: QuotaStore): Record<PropertyKey, unknown> {
  async function run(method: 'apply' | 'cancel', batch: Batch): Promise<BatchResult | null> {
    let result: BatchResult | null
    try {
      result = await store[method](batch)
    } catch (error) {
      throw faultIfBug(store, method, error)
    }
    const flaw = method === 'cancel' && result === null ? undefined : findFlaw(result, batch)
    if (flaw) throw bugIn(store, `${method} returned ${flaw}`)
    return result
  }

  function applyNow(operation: Operation, now: number): Outcome {
    let outcome: Outcome
    try {
      outcome = store.applyNow!(operation, now)
    } catch (error) {
      throw faultIfBug(store, 'applyNow', error)
    }
    if (isOutcome(outcome, operation)) return outcome
    throw bugIn(store, `applyNow returned a malformed outcome, ${show(outcome)}`)
  }

  return {
    apply: (batch: Batch) => run('apply', batch),
    cancel: (batch: Batch) => run('cancel', batch),
    applyNow: store.applyNow && applyNow,
  }
}

/**
 * Wraps a store of the app's own, so that a bug in it cannot pass for an outage and let requests
 * through. Every other member is the store's.
 */
export function guardStore(store: QuotaStore): QuotaStore {
  const guarded = guardedMethods(store)
  // The target is a stand-in, because a proxy may not replace the methods of a frozen object.
  return new Proxy(Object.create(store) as QuotaStore, {
    get(_, name): unknown {
      if (Object.hasOwn(guarded, name)) return guarded[name]
      const member: unknown = Reflect.get(store, name)
      // Private fields can only be reached through the store itself.
      return typeof member === 'function' ? member.bind(store) : member
    },
    set: (_, name, value): boolean => Reflect.set(store, name, value),
  })
}
