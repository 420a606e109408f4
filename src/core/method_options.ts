import { functionOptions } from './options.js'
import type {
  ActorOptions,
  CommitOptions,
  ConsumeOptions,
  ForgetOptions,
  GrantOptions,
  HistoryOptions,
  OverrideOptions,
  ReadOptions,
  ReserveOptions,
  TrackOptions,
  WriteOptions,
} from './types.js'

/** Takes every key of the type, so that the compiler flags an option that is not listed. */
function keysOf<T>(keys: Record<keyof T, true>): string[] {
  return Object.keys(keys)
}

const READ = keysOf<ReadOptions>({ subjects: true })
const WRITE = keysOf<WriteOptions>({ subjects: true, idempotencyKey: true, dimensions: true })
const CONSUME = [
  ...WRITE,
  ...keysOf<Omit<ConsumeOptions, keyof WriteOptions>>({ wait: true, signal: true }),
]
const ACTOR = keysOf<ActorOptions>({ actor: true })

const KNOWN = {
  consume: CONSUME,
  track: [...WRITE, ...keysOf<Omit<TrackOptions, keyof WriteOptions>>({ at: true })],
  attempt: WRITE,
  free: WRITE,
  reserve: [...CONSUME, ...keysOf<Omit<ReserveOptions, keyof ConsumeOptions>>({ lease: true })],
  commit: keysOf<CommitOptions>({ dimensions: true }),
  // It previews `attempt`, so it can be given the same object.
  check: WRITE,
  getUsage: READ,
  getLimit: READ,
  snapshot: READ,
  setUsage: [...READ, ...ACTOR, 'dimensions'],
  reset: [...READ, ...ACTOR],
  override: keysOf<OverrideOptions>({ subjects: true, actor: true, until: true, reason: true }),
  removeOverride: [...READ, ...ACTOR],
  forget: keysOf<ForgetOptions>({ subjects: true, force: true, actor: true }),
  refund: ACTOR,
  revoke: ACTOR,
  grant: keysOf<GrantOptions>({ id: true, expiresAt: true, actor: true, coversOverage: true }),
  history: keysOf<HistoryOptions>({ from: true, to: true, step: true, groupBy: true, where: true }),
}

export type Method = keyof typeof KNOWN

/** Allocates nothing, since it is on the path of every decision that has options. */
function hasOnly(options: unknown, known: string[]): boolean {
  if (typeof options !== 'object') return false
  for (const key in options)
    if (!known.includes(key) && Reflect.get(options!, key) !== undefined) return false
  return true
}

/** Throws if a service method is given an option that it would ignore. */
export function checkOptions(method: Method, options: unknown): void {
  if (options !== undefined && !hasOnly(options, KNOWN[method])) {
    functionOptions(method, options, KNOWN[method])
  }
}
