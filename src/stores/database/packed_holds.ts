// A balance's row is rewritten with every reservation, so its holds are kept as short as can be.
// Each is twice the time since the one before, plus 1 if its amount differs and follows. The numbers
// are LEB128, in base64. The leases, which would be nine tenths of the row, are left out.
import type { Hold } from '../../core/counters/state.js'

const MOST_BYTES_PER_HOLD = 16

export function packHolds(holds: Hold[]): string {
  const bytes = Buffer.allocUnsafe(holds.length * MOST_BYTES_PER_HOLD)
  let length = 0
  function write(number: number): void {
    // Bit operations would cut a number off at 32 bits.
    for (; number >= 128; number = Math.floor(number / 128)) bytes[length++] = 128 + (number % 128)
    bytes[length++] = number
  }

  let [time, amount] = [0, 1]
  for (const hold of holds) {
    write(2 * (hold[0] - time) + Number(hold[2] !== amount))
    if (hold[2] !== amount) write(hold[2])
    time = hold[0]
    amount = hold[2]
  }
  return bytes.toString('base64', 0, length)
}

export function unpackHolds(text: string): Hold[] {
  const bytes = Buffer.from(text, 'base64')
  let offset = 0
  function read(): number {
    let number = 0
    let scale = 1
    for (; bytes[offset] >= 128; scale *= 128) number += scale * (bytes[offset++] - 128)
    if (offset >= bytes.length) throw new RangeError('Its holds are cut short')
    return number + scale * bytes[offset++]
  }

  const holds: Hold[] = []
  for (let time = 0, amount = 1; offset < bytes.length;) {
    const number = read()
    if (number % 2 === 1) amount = read()
    holds.push([(time += Math.floor(number / 2)), '', amount])
  }
  return holds
}
