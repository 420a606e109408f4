import { billingWindow, type Subscription } from './billing.js'
import { calendarWindow, type Window } from './calendar.js'
import { DAY, spanLength, type Span } from './duration.js'

/** Windows of one span, aligned to the calendar in a time zone. */
export type Calendar = { span: Span; timeZone: string | undefined }

/** How a rule's windows follow one another. */
export type Schedule = Calendar | Subscription

/** Luxon takes longer than a whole decision, so each calendar's current window is cached. */
const currentWindows = new WeakMap<Calendar, Window>()

export function windowAt(schedule: Schedule, now: number): Window {
  if (!('span' in schedule)) return billingWindow(schedule, now)
  let window = currentWindows.get(schedule)
  if (!window || now < window.start || now >= window.end) {
    currentWindows.set(schedule, (window = calendarWindow(schedule.span, schedule.timeZone, now)))
  }
  return window
}

/** The length of an average window. One that is about some months long is taken to be that. */
export function averageLength(schedule: Schedule): number {
  if ('span' in schedule) return spanLength(schedule.span)
  if ('every' in schedule) return spanLength(schedule.every)
  const [length, month] = [schedule.end - schedule.start, spanLength({ count: 1, unit: 'month' })]
  const months = Math.max(1, Math.round(length / month)) * month
  return Math.abs(length - months) < 3 * DAY ? months : length
}
