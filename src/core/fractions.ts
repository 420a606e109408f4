/** `limit` × `fraction`, reading the fraction as the decimal it was typed as: 0.29 of 100 is 29. */
export function fractionOf(limit: number, fraction: number, round: 'down' | 'up'): number {
  if (limit === Infinity) return limit
  const scale = 1_000_000_000n
  const product = BigInt(limit) * BigInt(Math.round(fraction * Number(scale)))
  return Number((product + (round === 'up' ? scale - 1n : 0n)) / scale)
}
