import { DateTime } from 'luxon'
import { windowAround, type Window } from './calendar.js'
import { spanLength, type Span } from './duration.js'

/** A tenant's billing periods as plain data, so that a reservation's id can carry them. */
export type Subscription = Anchored | Given
type Given = Window & { timeZone?: string }
type Anchored = { anchor: number; every: Span; timeZone: string }

const MONTH = spanLength({ count: 1, unit: 'month' })
const MOST_CACHED = 250_000

/** Each boundary is counted from the anchor, so 31 January leads to 28 February and 31 March. */
function anchoredWindow(anchor: number, every: Span, zone: string, now: number): Window {
  const origin = DateTime.fromMillis(anchor, { zone })
  return windowAround(now, (now - anchor) / spanLength(every), (n) =>
    origin.plus({ [every.unit]: n * every.count }).toMillis()
  )
}

/** Repeats the given period in both directions, to find the window around `now`. */
function continuedWindow({ start, end, timeZone }: Given, now: number): Window {
  const months: Span = { count: Math.max(1, Math.round((end - start) / MONTH)), unit: 'month' }
  const zone = [timeZone, 'utc'].find(
    (one) => one && anchoredWindow(start, months, one, start).end === end
  )
  if (zone) return anchoredWindow(start, months, zone, now)
  return windowAround(now, (now - start) / (end - start), (n) => start + n * (end - start))
}

/** Compares two subscriptions that are known to begin at the same time. */
function isSame(one: Partial<Anchored & Window>, other: Partial<Anchored & Window>): boolean {
  return (
    one.end === other.end &&
    one.timeZone === other.timeZone &&
    one.every?.unit === other.every?.unit &&
    one.every?.count === other.every?.count
  )
}

/** Luxon takes longer than a whole decision, so each subscription's current window is cached. */
const cache = new Map<number, { subscription: Subscription; window: Window }>()

export function billingWindow(subscription: Subscription, now: number): Window {
  const anchored = 'anchor' in subscription
  if (!anchored && subscription.start <= now && now < subscription.end) return subscription

  const key = anchored ? subscription.anchor : subscription.start
  const known = cache.get(key)
  if (
    known &&
    known.window.start <= now &&
    now < known.window.end &&
    isSame(known.subscription, subscription)
  ) {
    return known.window
  }
  const window = anchored
    ? anchoredWindow(subscription.anchor, subscription.every, subscription.timeZone, now)
    : continuedWindow(subscription, now)
  if (cache.size >= MOST_CACHED) cache.clear()
  cache.set(key, { subscription, window })
  return window
}
