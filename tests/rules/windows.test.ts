import * as fc from 'fast-check'
import { DateTime } from 'luxon'
import { expect, test } from 'vitest'
import { parseSubscription } from '../../src/core/parsers/billing_period.js'
import { parseSpan } from '../../src/core/parsers/duration.js'
import { billingWindow } from '../../src/core/windows/billing.js'
import { calendarWindow, type Window } from '../../src/core/windows/calendar.js'

const iso = ({ start, end }: Window) =>
  [start, end].map((time) => new Date(time).toISOString().slice(0, 16))
const ZONES = ['utc', 'America/Los_Angeles', 'Asia/Kathmandu', 'America/Santiago', 'Europe/London']
const times = fc.integer({ min: Date.parse('2026-01-01'), max: Date.parse('2033-01-01') })

test.each([
  ['15 minutes', undefined, '2027-03-10T10:44:59Z', '2027-03-10T10:30', '2027-03-10T10:45'],
  [' 2 Hours ', undefined, '2027-03-10T11:00:00Z', '2027-03-10T10:00', '2027-03-10T12:00'],
  ['hour', 'Asia/Kolkata', '2027-03-10T10:00:00Z', '2027-03-10T09:30', '2027-03-10T10:30'],
  ['day', 'America/New_York', '2027-03-14T12:00:00Z', '2027-03-14T05:00', '2027-03-15T04:00'],
  ['week', undefined, '2027-01-03T23:59:59Z', '2026-12-28T00:00', '2027-01-04T00:00'],
  ['month', 'Asia/Tokyo', '2028-02-29T15:00:00Z', '2028-02-29T15:00', '2028-03-31T15:00'],
  ['3 months', undefined, '2027-05-05T00:00:00Z', '2027-04-01T00:00', '2027-07-01T00:00'],
  ['year', undefined, '2027-12-31T23:59:59Z', '2027-01-01T00:00', '2028-01-01T00:00'],
])('the window of %s in %s at %s', (window, zone, time, start, end) => {
  expect(iso(calendarWindow(parseSpan(window)!, zone, Date.parse(time)))).toEqual([start, end])
})

function expectTiling(windowAt: (time: number) => Window, time: number) {
  const window = windowAt(time)
  expect(window.start <= time && time < window.end).toBe(true)
  expect([windowAt(window.start), windowAt(window.end - 1)]).toEqual([window, window])
  expect(windowAt(window.end).start).toBe(window.end)
}

test('calendar windows leave no gap or overlap, clock changes included', async () => {
  const spans = [
    'minute',
    '7 minutes',
    '90 minutes',
    'hour',
    '6 hours',
    'day',
    '10 days',
    'week',
    'month',
  ]
  const changes = [
    '2027-03-14T10:00Z',
    '2027-11-07T09:00Z',
    '2027-09-05T04:00Z',
    '2027-10-31T01:00Z',
  ]
  const nearChange = fc
    .tuple(fc.constantFrom(...changes), fc.integer({ min: -7_200_000, max: 7_200_000 }))
    .map(([change, offset]) => Date.parse(change) + offset)
  const property = fc.property(
    fc.constantFrom(...spans),
    fc.constantFrom(...ZONES),
    fc.oneof(times, nearChange),
    (span, zone, time) => expectTiling((at) => calendarWindow(parseSpan(span)!, zone, at), time)
  )
  await fc.assert(property, { seed: 7, numRuns: 2000 })
})

test('billing periods leave no gap or overlap', async () => {
  const anchored = fc.record({
    anchor: times.map((time) => new Date(time)),
    every: fc.constantFrom('week', 'month', 'year'),
    timeZone: fc.constantFrom(...ZONES),
  })
  const given = fc
    .tuple(times, fc.constantFrom(14, 28, 30, 31, 365))
    .map(([start, days]) => ({ start: new Date(start), end: new Date(start + days * 86_400_000) }))
  const property = fc.property(fc.oneof(anchored, given), times, (period, time) =>
    expectTiling((at) => billingWindow(parseSubscription(period)!, at), time)
  )
  await fc.assert(property, { seed: 7, numRuns: 500 })
})

test("a Luxon anchor's own zone is used", () => {
  const anchor = DateTime.fromISO('2027-03-01T23:30', { zone: 'America/Los_Angeles' })
  const window = billingWindow(
    parseSubscription({ anchor, every: 'month' })!,
    Date.parse('2027-04-15')
  )
  expect(iso(window)).toEqual(['2027-04-02T06:30', '2027-05-02T06:30'])
})

test.each([
  { anchor: '2027-01-01', every: 'month', timezone: 'Europe/Paris' },
  { anchor: '2027/1/1 0:00', every: '1 mo', timeZone: null, time_zone: ' Europe/Paris ' },
  { start: '2027-03-01', end: '2027-04-01', timeZone: 'Europe/Paris' },
  { start: '2027-02-01', end: '2027-03-01', timezone: 'Europe/Paris' },
  new (class Row {
    id = 7
    start = '2027-03-01'
    end = '2027-04-01'
    timeZone = 'Europe/Paris'
  })(),
])('the billing period %j follows its zone', (period) => {
  const subscription = parseSubscription(period)!
  const window = billingWindow(subscription, Date.parse('2027-03-15'))
  expect(iso(window)).toEqual(['2027-02-28T23:00', '2027-03-31T22:00'])
  expect(subscription.timeZone).toBe('Europe/Paris')
})

test.each([
  [{ anchor: '2027-01-01', every: 'month', tz: 'Europe/Paris' }, /unknown key "tz"/],
  [{ start: '2027-01-01', end: '2027-02-01', every: 'week' }, /unknown key "every"/],
  [{ anchor: '2027-01-01', every: 'day', timeZone: 'UTC', timezone: 'CET' }, /key "timezone"/],
  [{ start: '2027-01-01', end: '2027-02-01', timeZone: 'IST' }, /several zones/],
  [{ anchor: '2027-01-01T00:00+25:00', every: 'month' }, /offset from -12:00 to \+14:00/],
  [{ anchor: '2027-01-01', every: '3M' }, /"minutes" or "months"/],
  [{ start: 1_800_000_000, end: 1_802_000_000 }, /start: 1800000000/],
  [{ start: '01/02/2027', end: '01/03/2027' }, /ISO 8601/],
  [{ start: '2027-02-01', end: '2027-01-01' }, /not after its start/],
  [{ anchor: new Date(Number.NaN), every: 'month' }, /anchor: Invalid Date/],
  [{ anchor: new Date(), every: 'fortnight' }, /every: 'fortnight'/],
  [{ anchor: new Date(), every: 'month', timeZone: 'Mars' }, /timeZone: 'Mars'/],
  ['monthly', /Give \{ anchor, every \}/],
])('the billing period %j is an error', (period, message) => {
  expect(() => parseSubscription(period)).toThrow(message)
})
