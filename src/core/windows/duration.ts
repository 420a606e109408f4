export const SECOND = 1000
export const MINUTE = 60 * SECOND
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR

/** Months and years are averages here, so they are only good for estimates. */
export const UNIT_LENGTHS = {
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
type Abbreviation = 'sec' | 'min' | 'hr' | 'wk' | 'mo' | 'yr'
export type UnitName =
  `${Unit | Abbreviation}${'' | 's'}` | 'ms' | 's' | 'm' | 'h' | 'd' | 'w' | 'y'
export type Span = { count: number; unit: Unit }

export function spanLength(span: Span): number {
  return Math.round(span.count * UNIT_LENGTHS[span.unit])
}

export function variesInLength(span: Span): boolean {
  return span.unit === 'month' || span.unit === 'year'
}

export function floorTo(time: number, step: number): number {
  return Math.floor(time / step) * step
}
