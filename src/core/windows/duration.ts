export const SECOND = 1000
export const MINUTE = 60 * SECOND
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR

/** Months and years are averages here, so they are only good for estimates. */
const UNIT_LENGTHS = {
  second: SECOND,
  minute: MINUTE,
  hour: HOUR,
  day: DAY,
  week: 7 * DAY,
  month: 30.436875 * DAY,
  year: 365.2425 * DAY,
}

export const LONGEST_DURATION = 10 * UNIT_LENGTHS.year

export type Unit = keyof typeof UNIT_LENGTHS
export type Span = { count: number; unit: Unit }

/** Reads `'minute'` or `'15 minutes'`, in any letter case and spacing. */
export function parseSpan(text: unknown): Span | undefined {
  if (typeof text !== 'string') return
  const match = /^(\d*)\s*(second|minute|hour|day|week|month|year)s?$/.exec(
    text.trim().toLowerCase()
  )
  if (!match) return
  const span = { count: Number(match[1] || 1), unit: match[2] as Unit }
  return span.count > 0 && spanLength(span) <= LONGEST_DURATION ? span : undefined
}

export function spanLength(span: Span): number {
  return Math.round(span.count * UNIT_LENGTHS[span.unit])
}

export function variesInLength(span: Span): boolean {
  return span.unit === 'month' || span.unit === 'year'
}

export function floorTo(time: number, step: number): number {
  return Math.floor(time / step) * step
}
