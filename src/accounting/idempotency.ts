import { requireId } from '../plans/values.js'
import type { Plans } from '../plans/plans.js'
import type { Idempotency, Outcome, Reading } from '../stores/contract.js'
import { digest, keyPart, receiptKey } from '../stores/keys.js'
import type { Call } from './call.js'
import { mergeReadings } from './legs.js'
import type { Owner } from './owner.js'
import { Ruling } from './ruling.js'
import { packCharge, unpackCharge, type PackedCharge } from './ticket.js'

/** On a cluster, how the counters that belong to no tenant answered. */
export type SharedPart = { at: number; readings: Reading[] }

/** What the store hands back with a replay, so that the first call can be told again. */
type Memo = [nonce: string, charges: PackedCharge[], shared?: SharedPart]

/** A longer one is hashed. */
const LONGEST_FINGERPRINT = 40

function kindOf(call: Call): string {
  if (call.frees) return 'free'
  if (call.reserves) return 'reserve'
  return call.mode === 'force' ? 'track' : 'admit'
}

export function idempotencyKeyOf(call: Call, owner: Owner): string | undefined {
  const given = call.options?.idempotencyKey
  if (given === undefined || given === null || call.mode === 'check') return
  const name = keyPart(requireId(given, 'An idempotency key'))
  return receiptKey(owner.shard, 'idempotency', `${kindOf(call)}:${owner.part}:${name}`)
}

export function idempotencyFor(
  call: Call,
  ruling: Ruling,
  ttl: number,
  shared?: SharedPart
): Idempotency | undefined {
  const { key, nonce, charges } = ruling
  if (!key) return
  const parts = charges.map(
    ({ quota, subject, amount, held }) =>
      `${keyPart(quota.name)}:${subject ? keyPart(subject) : ''}:${amount + held}`
  )
  const match = call.replay ? ` ${call.replay.match}` : ''
  const terms = parts.sort().join(' ') + match
  const memo: Memo = [nonce!, charges.map(packCharge)]
  if (shared) memo.push(shared)
  return {
    key,
    fingerprint: terms.length > LONGEST_FINGERPRINT ? digest(terms) : terms,
    owner: nonce!,
    memo: JSON.stringify(memo),
    ttl,
    freeReplays: call.replay?.free ?? Number.MAX_SAFE_INTEGER,
  }
}

/** The first call's ruling, under the limits and in the windows of its time. */
export function replayOf(outcome: Outcome, { tickets, owner, key }: Ruling, plans: Plans): Ruling {
  const [nonce, packed, shared] = JSON.parse(outcome.text) as Memo
  const charges = packed.map((one) => unpackCharge(one, plans, owner, outcome.at))
  const { readings, at } = outcome
  const merged = shared ? mergeReadings(charges, readings, shared.readings) : readings
  const ruling = new Ruling(tickets, owner, charges, merged, at)
  return Object.assign(ruling, { replayed: true, nonce, key, sharedAt: shared?.at })
}
