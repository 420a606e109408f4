import { DateTime, IANAZone } from 'luxon'
import { HOUR, MINUTE, floorTo, spanLength, type Span } from './duration.js'

/** `[start, end)` in epoch ms. */
export type Window = { start: number; end: number }

const EPOCH = DateTime.fromMillis(0, { zone: 'utc' })
const FIRST_MONDAY = EPOCH.plus({ days: 4 })

/** Finds the two boundaries around `now`, starting from an estimate of the first one's number. */
export function windowAround(now: number, guess: number, boundary: (n: number) => number): Window {
  let index = Math.floor(guess)
  let start = boundary(index)
  while (start > now) start = boundary(--index)
  let end = boundary(++index)
  while (end <= now) [start, end] = [end, boundary(++index)]
  return { start, end }
}

export function calendarWindow(span: Span, timeZone: string | undefined, now: number): Window {
  const length = spanLength(span)

  // Short windows keep their length when daylight saving repeats or skips an hour.
  if (length <= HOUR) {
    const offset =
      timeZone && HOUR % length === 0 ? IANAZone.create(timeZone).offset(now) * MINUTE : 0
    const start = floorTo(now + offset, length) - offset
    return { start, end: start + length }
  }

  const origin = span.unit === 'week' ? FIRST_MONDAY : EPOCH
  return windowAround(now, now / length, (n) =>
    origin
      .plus({ [span.unit]: n * span.count })
      .setZone(timeZone ?? 'utc', { keepLocalTime: true })
      .toMillis()
  )
}
