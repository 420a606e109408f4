import { DAY, HOUR, MINUTE, SECOND } from '../src/core/windows/duration.js'

const RELATIVE = new Intl.RelativeTimeFormat('en')
const UNITS = [
  ['day', DAY],
  ['hour', HOUR],
  ['minute', MINUTE],
] as const

export function count(value: number | null): string {
  return value === null ? 'Unlimited' : value.toLocaleString('en')
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`
}

export function relative(time: string): string {
  const distance = Date.parse(time) - Date.now()
  if (Math.abs(distance) < SECOND) return 'just now'
  const [unit, length] = UNITS.find(([, ms]) => Math.abs(distance) >= 2 * ms) ?? ['second', SECOND]
  return RELATIVE.format(Math.round(distance / length), unit)
}

export function absolute(time: string): string {
  return new Date(time).toLocaleString('en', {
    month: 'short',
    day: 'numeric',
    year: Math.abs(Date.parse(time) - Date.now()) > 180 * DAY ? 'numeric' : undefined,
    hour: '2-digit',
    minute: '2-digit',
    hourCycle: 'h23',
    timeZoneName: 'short',
  })
}
