export const WHOLE_NUMBER = `a whole number from 0 to ${Number.MAX_SAFE_INTEGER}`

/** A person's 50.000 may be fifty thousand, and a `decimal` column's is fifty. */
const AMBIGUOUS = /^\+?[1-9]\d{0,2}\.\d{3}$/

/** In each, the first group is the whole part, and the second the decimals. */
const NOTATIONS = [
  /^(\d+(?:_\d+)*)(?:\.(\d+))?(?:e\+?(\d+))?$/i,
  // Groups of two are how India writes lakhs and crores.
  /^([1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?$/,
  /^([1-9]\d{0,2}(?:[\s'’]\d{3})+)(?:[.,](\d+))?$/,
  /^([1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?$/,
]

export function isAmbiguousNumber(text: string): boolean {
  return AMBIGUOUS.test(text.trim())
}

function fromText(text: string): number | undefined {
  if (isAmbiguousNumber(text)) return
  const unsigned = text.trim().replace(/^\+/, '')
  for (const notation of NOTATIONS) {
    const [, whole, decimals = '', exponent = '0'] = notation.exec(unsigned) ?? []
    if (whole === undefined) continue
    // Checked on the digits, because `Number` rounds a small fraction away.
    if (/[1-9]/.test(decimals.slice(Number(exponent)))) return
    return Number(`${whole.replace(/\D/g, '')}.${decimals}e${exponent}`)
  }
}

/** Also reads what people type, and what `bigint` or `decimal` columns give. */
export function wholeNumber(value: unknown): number | undefined {
  if (typeof value === 'string') value = fromText(value)
  else if (typeof value === 'bigint') value = Number(value)
  return Number.isSafeInteger(value) && (value as number) >= 0 ? (value as number) + 0 : undefined
}

/** What to ask for in place of a value that `wholeNumber` refused. */
export function expectedNumber(value: unknown, usual: string = WHOLE_NUMBER): string {
  if (typeof value !== 'string' || !isAmbiguousNumber(value)) return usual
  const readings = [Number(value.replace('.', '')), Number(value)].filter(Number.isInteger)
  return `a whole number such as ${readings.join(' or ')} (a point can mark thousands or decimals)`
}
