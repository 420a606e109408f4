import { mergeReadings } from '../client/charge_steps.js'
import { requireId } from '../core/input.js'
import { digest, keyPart, markerKey } from '../core/keys.js'
import type { Idempotency, Memo, Outcome } from '../core/operations.js'
import type { TenantKey } from '../core/tenant_key.js'
import { AdmissionResult } from './admission_result.js'
import type { QuotaEntry } from './quota_entry.js'
import type { QuotaRequest } from './quota_request.js'
import { packEntry, type PackedEntry } from './receipts.js'

/** A longer one is hashed. */
const LONGEST_FINGERPRINT = 40

/** One key can be used once for each of these. */
function keySpace({ lowers, reserves, enforcement }: QuotaRequest): string {
  if (lowers) return 'free'
  if (reserves) return 'reserve'
  return enforcement === 'force' ? 'track' : 'admit'
}

/** The store's key for the request's idempotency key, if it has one. */
export function idempotencyKey(request: QuotaRequest, tenant: TenantKey): string | undefined {
  const given = request.options?.idempotencyKey
  if (given === undefined || given === null || request.enforcement === 'check') return
  const name = keyPart(requireId(given, 'An idempotency key'))
  return markerKey(tenant.shard, 'idempotency', `${keySpace(request)}:${tenant.part}:${name}`)
}

/** A replay brings the same subjects again, so the store needs only their parts of the keys. */
function packForMemo(entry: QuotaEntry): PackedEntry {
  const packed = packEntry(entry)
  packed[1] = entry.subjectPart
  return packed
}

function withFullSubject(packed: PackedEntry, repeated: QuotaEntry[]): PackedEntry {
  const entry = packed[1] && repeated.find(({ subjectPart }) => subjectPart === packed[1])
  return entry ? (packed.with(1, entry.subject) as PackedEntry) : packed
}

export function idempotencyClaim(
  { replay }: QuotaRequest,
  { key, nonce, entries }: AdmissionResult,
  ttl: number
): Idempotency {
  const parts = entries.map(
    ({ quota, subjectPart, amount, held }) =>
      `${keyPart(quota.name)}:${subjectPart}:${amount + held}`
  )
  const text = parts.sort().join(' ') + (replay ? ` ${replay.match}` : '')
  const memo: Memo<PackedEntry> = [nonce!, entries.map(packForMemo)]
  return {
    key: key!,
    fingerprint: text.length > LONGEST_FINGERPRINT ? digest(text) : text,
    owner: nonce!,
    memo: JSON.stringify(memo),
    ttl,
    freeReplays: replay?.free ?? Number.MAX_SAFE_INTEGER,
  }
}

/** The first call's result, with the limits and the windows of its time. */
export function replayedResult(
  { text, readings, at }: Outcome,
  { receipts, tenant, key, entries: repeated }: AdmissionResult
): AdmissionResult {
  const [nonce, packed, shared] = JSON.parse(text) as Memo<PackedEntry>
  const entries = packed.map((one) =>
    receipts.unpackEntry(withFullSubject(one, repeated), tenant, at)
  )
  const merged = shared ? mergeReadings(tenant.shard, entries, readings, shared.readings) : readings
  const result = new AdmissionResult(receipts, tenant, entries, merged, at)
  return Object.assign(result, { replayed: true, nonce, key, sharedAt: shared?.at })
}
