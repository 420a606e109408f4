import { FixedOffsetZone, IANAZone } from 'luxon'

export const OFFSET = 'an offset from -12:00 to +14:00'

/**
 * Node takes other abbreviations too, but reads BST as Bangladesh, and EST as a zone with no summer
 * time. These have one meaning.
 */
const CLEAR_ABBREVIATIONS = new Set(
  'UTC UCT GMT CET EET MET WET CAT EAT HST JST PRC ROC ROK'.split(' ')
)

function isUnclear(name: string): boolean {
  return /^[a-z]{3}$/i.test(name) && !CLEAR_ABBREVIATIONS.has(name.toUpperCase())
}

/** Writes `+2`, `+0200` or `+02:00` as `+02:00`, if any place on Earth could have it. */
export function parseOffset(text: string): string | undefined {
  const [, hours, minutes = '00'] = /^([+-]\d\d?)(?::?([0-5]\d))?$/.exec(text) ?? []
  const zone = hours && FixedOffsetZone.parseSpecifier(`UTC${hours}:${minutes}`)
  if (!zone || zone.offset(0) < -12 * 60 || zone.offset(0) > 14 * 60) return
  return zone.formatOffset(0, 'short')
}

/** The offset in `+02:00` or `UTC+2`. */
function offsetIn(name: string): string | undefined {
  return /^(?:UTC|GMT)?\s*([+-].*)$/i.exec(name)?.[1]
}

/** A valid name keeps its spelling, since ids and the ledger have it that way. */
function readZone(name: string): string | undefined {
  const offset = offsetIn(name)
  const spelled = offset ? parseOffset(offset) : name.replaceAll(' ', '_')
  if (!spelled || isUnclear(name)) return
  return [name, spelled].find((one) => IANAZone.isValidZone(one))
}

/** Checking a name takes longer than a whole decision, and each may read a billing period. */
const knownZones = new Map<string, string>()

export function parseZone(value: unknown): string | undefined {
  if (typeof value !== 'string') return
  const name = value.trim()
  let zone = knownZones.get(name)
  if (!zone && (zone = readZone(name))) knownZones.set(name, zone)
  return zone
}

/** What to ask for in place of a value that `parseZone` refused. */
export function expectedZone(value: unknown): string {
  const usual = 'a zone such as "Europe/Paris"'
  const name = typeof value === 'string' ? value.trim() : ''
  if (isUnclear(name)) return `${usual} (an abbreviation can stand for several zones)`
  return offsetIn(name) ? `${usual}, or ${OFFSET}` : usual
}
