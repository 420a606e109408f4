import type { Balance, Hold } from './state.js'

function findHold(holds: Hold[], lapsesAt: number, lease: string): number {
  let low = 0
  let high = holds.length
  while (low < high) {
    const middle = (low + high) >>> 1
    const [time, name] = holds[middle]
    if (time < lapsesAt || (time === lapsesAt && name < lease)) low = middle + 1
    else high = middle
  }
  return low
}

export function addHold(balance: Balance, hold: Hold): void {
  balance.holds.splice(findHold(balance.holds, hold[0], hold[1]), 0, hold)
  balance.held += hold[2]
}

/**
 * False if the lease holds nothing, as when it has lapsed. A store may leave a hold's lease blank,
 * since holds with the same time and amount can stand for one another.
 */
export function dropHold(balance: Balance, [lapsesAt, lease, amount]: Hold): boolean {
  const { holds } = balance
  let index = findHold(holds, lapsesAt, lease)
  if (holds[index]?.[1] !== lease) {
    const isBlank = (hold?: Hold): boolean => hold?.[0] === lapsesAt && hold[1] === ''
    index = findHold(holds, lapsesAt, '')
    while (isBlank(holds[index]) && holds[index][2] !== amount) index++
    if (!isBlank(holds[index])) return false
  }
  balance.held -= holds.splice(index, 1)[0][2]
  return true
}

export function dropLapsedHolds(balance: Balance, now: number): void {
  const lapsed = balance.holds.splice(0, findHold(balance.holds, now + 1, ''))
  for (const hold of lapsed) balance.held -= hold[2]
}
