import { withPools } from '../../core/entries.js'
import type { ChargeOperation } from '../../core/operations.js'
import type { AdmissionResult } from '../admission_result.js'

/** An attempt of a call that can go on waiting. `replay` only looks up its idempotency key. */
export type Trial = 'charge' | 'replay'

/** Keeps a trial from starting a block. True if the operation had to be changed. */
export function prepareTrial(operation: ChargeOperation, trial: Trial): boolean {
  if (trial === 'replay') operation.enforcement = 'check'
  const blocking = withPools(operation.entries).filter(({ rule }) => rule.blockFor > 0)
  for (const entry of blocking) entry.rule = { ...entry.rule, blockFor: 0 }
  return trial === 'replay' || blocking.length > 0
}

/** Whether the result is the call's answer. Nobody is told of any other. */
export function endsCall(trial: Trial | undefined, result: AdmissionResult): boolean {
  return trial === undefined || (trial === 'charge' ? result.allowed : result.replayed)
}
