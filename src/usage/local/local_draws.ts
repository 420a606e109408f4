// A pool while the store is away. Prices are rounded down, so the store's pool never has more room.
import type { Entry, Reading } from '../../core/operations.js'
import { remainingUnits } from '../status.js'
import type { LocalCounter } from './local_counter.js'

function split(
  local: LocalCounter,
  entry: Entry,
  units: number,
  now: number
): { reading: Reading; drawn: number; price: number } {
  const { cost, per } = entry.draw!
  const reading = local.judge({ ...entry, amount: 0, held: 0 }, 'check', now)
  const drawn = Math.max(0, units - remainingUnits(entry, reading))
  return { reading, drawn, price: (drawn * cost) / per + local.unpaid }
}

export function judgeDraw(
  local: LocalCounter,
  pool: LocalCounter | undefined,
  entry: Entry,
  enforcement: 'enforce' | 'check',
  now: number
): Reading {
  const { reading, price } = split(local, entry, entry.amount + entry.held, now)
  const amount = Math.floor(price)
  if (!pool || amount === 0) return reading
  const judged = pool.judge({ ...entry.draw!.pool, amount }, enforcement, now)
  return { ...reading, pool: { ...judged, moved: amount } }
}

export function countDraw(
  local: LocalCounter,
  pool: LocalCounter | undefined,
  entry: Entry,
  now: number
): void {
  const { drawn, price } = split(local, entry, entry.amount, now)
  if (drawn < entry.amount) local.count({ ...entry, amount: entry.amount - drawn }, now)
  if (price >= 1) pool?.count({ ...entry.draw!.pool, amount: Math.floor(price) }, now)
  local.unpaid = price % 1
}
