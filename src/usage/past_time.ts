import { invalidArgument, show } from '../core/errors.js'
import { requireTime } from '../core/parsers/date.js'
import { DAY, MINUTE } from '../core/windows/duration.js'
import { REFUNDABLE_FOR } from '../plans/modes.js'

/** The app's clock may be this far ahead of the store's. */
const MOST_AHEAD = 5 * MINUTE

/** Reads the `at` of `track`. Nothing if it means the present. */
export function parsePastTime(given: unknown, now: number): number | undefined {
  if (given === null) return
  const at = requireTime(given, '"at"')
  if (at >= now - REFUNDABLE_FOR && at <= now + MOST_AHEAD) return at < now ? at : undefined
  const range = `from ${REFUNDABLE_FOR / DAY} days ago to ${MOST_AHEAD / MINUTE} minutes ahead`
  throw invalidArgument(`"at" must be a time ${range}, not ${show(new Date(at))}`)
}
