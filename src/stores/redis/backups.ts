// Which keys the ledger backs up, and the copies of them that `lua/backups.lua` keeps for it.
import { SETTLING_TIME } from '../../core/counters/credits.js'
import { NEVER } from '../../core/operations.js'
import { DAY, SECOND } from '../../core/windows/duration.js'
import type { Backup } from '../contract.js'
import { ByteReader } from './byte_reader.js'

/** As `lua/backups.lua` numbers them. A balance is backed up only while it has grants. */
export const NOT_BACKED_UP = 0
export const BACKED_UP = 1
const BALANCE = 2

const KEY = /^\{..\}(?:(a.)|([irogdvw])|(?:cr|cp|lv|c[fwl]([\dA-Z]+))s?):([^:]*)(::)?/

/** Balances, markers, stamps, and counters of a day or more unless they are for a tenantless subject. */
export function backupKind(key: string): number {
  const [isKnown, balance, marker, seconds, , isTenantless] = KEY.exec(key) ?? []
  if (!isKnown || key.endsWith('/holds')) return NOT_BACKED_UP
  if (balance || marker) return balance ? BALANCE : BACKED_UP
  const isShort = seconds && Number.parseInt(seconds, 36) * SECOND < DAY
  return isShort || isTenantless ? NOT_BACKED_UP : BACKED_UP
}

function expiryOf(key: string, value: Buffer): number {
  const [, balance, marker] = KEY.exec(key) ?? [undefined, undefined, 'none']
  if (marker === 'none') return NEVER
  // A cancellation's stamp has no time.
  if (marker === 'w') return Math.max(value.readDoubleLE(8), Date.now()) + SETTLING_TIME
  return value.readDoubleLE(marker ? 0 : balance ? 8 : 14)
}

/** A copy is a length, that many bytes to write over the start of the value, and the value. */
export function readCopy(key: string, copy: Buffer): Backup {
  if (copy.length === 0) return { key, value: null, expiresAt: 0 }
  const value = Buffer.from(copy.subarray(1 + copy[0]))
  copy.copy(value, 0, 1, 1 + copy[0])
  try {
    const expiresAt = Math.min(Math.max(Math.ceil(expiryOf(key, value)), 0), NEVER) || 0
    return { key, value: value.toString('base64'), expiresAt }
  } catch {
    // A damaged value from before the ledger was on must not stop the flush.
    return { key, value: null, expiresAt: 0 }
  }
}

/** An expiry as the hash of saved keys has it. */
export function packExpiry(expiresAt: number): Buffer {
  return Buffer.from(Float64Array.of(expiresAt).buffer)
}

/** The value and the TTL to restore a key with. The value is blank if the key is over. */
export function toRestore({ key, value, expiresAt }: Backup, now: number): [Buffer | '', string] {
  if (value === null || expiresAt <= now) return ['', '']
  const bytes = Buffer.from(value, 'base64')
  // The set of holds is not backed up, so restored holds could never be released.
  if (backupKind(key) === BALANCE) bytes.writeDoubleLE(0)
  return [bytes, expiresAt >= NEVER ? '' : String(Math.ceil(expiresAt - now))]
}

/** The text of a record's backup, in the layout of a marker. Empty if it has none. */
export function recordText(backup: Backup | undefined): string {
  if (!backup?.value) return ''
  const reader = new ByteReader(Buffer.from(backup.value, 'base64'))
  reader.raw(3 * 8)
  const [, , text] = [reader.text(4), reader.text(4), reader.text(4)]
  return text
}
