import { expect, test } from 'vitest'
import { countedAddress, parseAddress } from '../../src/core/parsers/address.js'
import { expectedDate, isBareDate, parseTime } from '../../src/core/parsers/date.js'
import { expectedSpan, parseDuration, parseSpan } from '../../src/core/parsers/duration.js'
import { expectedNumber, wholeNumber } from '../../src/core/parsers/number.js'
import { expectedZone, parseZone } from '../../src/core/parsers/zone.js'

/** A row for each spelling, with the result that they share. */
function rows<T>(...groups: [T, unknown[]][]): [any, T][] {
  return groups.flatMap(([result, all]) => all.map((typed): [any, T] => [typed, result]))
}

test.each(
  rows(
    [1000, ['1,000', '1_000', '1 000', '1\u202f000', "1'000", '+1000', '1e3', '1.000e3']],
    [1000, ['1000.000', '1,000.00', '1.000,00', ' 01000 ', 1000n]],
    [1_500_000, ['1,500,000', '1.500.000', '15,00,000', '1.5E+06']],
    [50, ['50.0', '50.00', '50.0000']],
    [0, ['0', '0.000', -0]],
    [Number.MAX_SAFE_INTEGER, ['9,007,199,254,740,991']]
  )
)('the amount %o is %d', (typed, amount) => {
  expect(wholeNumber(typed)).toBe(amount)
})

test.each(
  rows(
    ['50000 or 50 (a point', ['50.000', ' 50.000 ']],
    ['such as 1500 (a point', ['1.500']],
    ['from 0 to', ['1,5', '1,00', '0,100', '1,000 000', '1__0', '1e', '1e-3', '1.55e1', '1e16']],
    ['from 0 to', ['1.0000000000000000001', '9007199254740993', '-1', '0x10', '10k', '', ' ']]
  )
)('the amount %j is refused: %s', (typed, cause) => {
  expect(wholeNumber(typed)).toBeUndefined()
  expect(expectedNumber(typed)).toContain(cause)
})

test.each(
  rows(
    ['1 minute', ['minute', '1 min', '1m', ' 1 MIN ', 60_000, '60,000', '6e4', '60000 ms']],
    ['30 minute', ['30 mins', '30minutes', '0.5h']],
    ['90 minute', ['1h30m', '1 hour, 30 mins', '1 hour and 30 minutes', '1.5 hours']],
    ['2 hour', ['2 hrs', '2H']],
    ['60 second', ['60s', '60 secs']],
    ['30 day', ['30d']],
    ['7 day', [604_800_000]],
    ['1 week', ['1w', '1 wk']],
    ['3 month', ['3 mo', '3mths', '3 Months']],
    ['1 year', ['1y', '1 yr']]
  )
)('the window %j is %s', (typed, clean) => {
  const [count, unit] = clean.split(' ')
  expect(parseSpan(typed)).toEqual({ count: Number(count), unit })
  expect(parseDuration(typed)).toBe(parseDuration(clean))
})

test.each(
  rows(
    [1500, [1500, '1500', '1500ms', '1.5 s', '1s 500ms']],
    [3_600_000, ['1h']],
    [315_569_520_000, ['10 years']]
  )
)('the duration %j is %d ms', (typed, length) => {
  expect(parseDuration(typed)).toBe(length)
})

test.each(
  rows(
    ['a bare number is in ms', [60, 3600, '500ms']],
    ['"M" can mean either', ['1M', '3 M']],
    ['a point can mark thousands', ['1.000', '1.500 s']],
    [
      'a window such as',
      [0, '0s', '-1h', '1h30', '1.5 months', '1 month 2 days', '11y', 'soon', ''],
    ]
  )
)('the window %j is refused: %s', (typed, cause) => {
  expect(parseSpan(typed)).toBeUndefined()
  expect(expectedSpan(typed)).toContain(cause)
})

test.each(
  rows(
    ['2027-01-05T00:00Z', ['2027-1-5', '2027/01/05', ' 2027.1.5 ', '2027-W01-2', '2027-005']],
    ['2027-01-05T00:00Z', ['2027-01-05 12:00 am', '2027-01-04T24:00']],
    ['2027-01-05T08:00Z', ['2027-01-05 8:00', '2027/1/5, 8am', '2027-01-05t0800z']],
    ['2027-01-05T08:00Z', ['2027-01-05 08:00:00 UTC', '2027-01-05 8:00 GMT', '2027-01-05T08']],
    ['2027-01-05T08:00Z', ['2027-01-05T10:00 +02:00', '2027-01-05 10:00+02']],
    ['2027-01-05T08:00Z', ['2027-01-05 10:00 GMT+2', '2027-01-05 2:30 -0530']],
    ['2027-01-05T08:00Z', ['2027-01-05 10:00 02', '2027-01-05T10:00:00.000  02:00']],
    ['2027-01-05T08:00Z', ['2027-01-05T09:00[Europe/Paris]', '2027-01-05 1:30 PM +5:30']]
  )
)('the date %j is %s', (typed, clean) => {
  expect(parseTime(typed)).toBe(Date.parse(clean))
})

test('a date with no time is bare, however it is spelled', () => {
  expect([' 2027/1/5 ', '2027-1-5 0:00'].map(isBareDate)).toEqual([true, false])
})

test.each(
  rows(
    ['the day and the month can be confused', ['01/02/2027', '1.2.27']],
    ['from -12:00 to +14:00', ['2027-01-05T10:00+25:00', '2027-01-05 10:00 +02:75']],
    ['several zones', ['2027-01-05 10:00 IST', '2027-01-05T10:00[BST]']],
    ['ISO 8601', ['2027-2-30', '2027/01-05', '2027-01-05 13:00 pm', '2027-01-05 10.30', '2027']]
  )
)('the date %j is refused: %s', (typed, cause) => {
  expect(parseTime(typed)).toBeUndefined()
  expect(expectedDate(typed)).toContain(cause)
})

test.each(
  rows(
    ['America/New_York', [' America/New_York ', 'America/New York']],
    ['+05:30', ['+05:30', '+5:30', 'UTC+5:30', 'GMT +0530']],
    ['utc', ['utc']],
    ['CET', ['CET']],
    ['Etc/GMT-2', ['Etc/GMT-2']]
  )
)('the zone %j is %s', (typed, zone) => {
  expect(parseZone(typed)).toBe(zone)
})

test.each(
  rows(
    ['several zones', ['BST', 'AST', ' ist ', 'CST', 'EST']],
    ['from -12:00 to +14:00', ['+25:00', '+23:00', 'UTC-13']],
    ['Europe/Paris', ['Paris', '', 2]]
  )
)('the zone %j is refused: %s', (typed, cause) => {
  expect(parseZone(typed)).toBeUndefined()
  expect(expectedZone(typed)).toContain(cause)
})

test.each(
  rows(
    ['203.0.113.9', ['203.000.113.009', '203.0.113.9/32', ' 203.0.113.9:443 ']],
    ['203.0.113.9', ['::ffff:203.0.113.9', '::ffff:203.0.113.9/128']],
    ['2001:db8::/56', ['2001:db8::/64', '2001:db8::/56', '[2001:DB8:0:ff::1]:443']]
  )
)('the typed address %j is %s', (typed, address) => {
  expect(parseAddress(typed)).toEqual({ address })
})

test.each(
  rows(
    ['a whole address', ['203.0.113', '203.0.113.256', '3405803785', '2001:db8', 'localhost']],
    ['can mean octal', ['203.0.113.010']],
    ['one address', ['203.0.113.0/24', '203.0.113.9/56', '2001:db8::/48', '::ffff:1.2.3.0/120']]
  )
)('the typed address %j is refused: %s', (typed, cause) => {
  expect(parseAddress(typed).expected).toContain(cause)
})

test('text that is not a plain address is counted as it is', () => {
  const texts = ['203.000.113.009', '203.0.113.9/32', '203.0.113', '2001:db8::/64', ' 1.2.3.4']
  expect(texts.map(countedAddress)).toEqual(texts)
})
