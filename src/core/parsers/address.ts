import ipaddr from 'ipaddr.js'

/** One household gets a whole IPv6 /56, so it counts as one address. */
const HOUSEHOLD = 56

function withoutPort(text: string): string {
  return text.trim().replace(/^\[(.*)\](:\d+)?$|^([\d.]+):\d+$|^(.*)\/56$/, '$1$3$4')
}

/**
 * What a call from this address is counted under. It is part of a key, so it must not change, and
 * text that is not a plain address is counted as it is.
 */
export function countedAddress(text: string): string {
  if (!text.includes(':')) return text
  const bare = withoutPort(text)
  if (!ipaddr.IPv6.isValid(bare)) return bare
  const address = ipaddr.process(bare)
  if (address.kind() === 'ipv4') return address.toString()
  const bytes = address.toByteArray().fill(0, HOUSEHOLD / 8)
  return `${ipaddr.fromByteArray(bytes)}/${HOUSEHOLD}`
}

/** The counted form of a typed address, or else what to ask for in its place. */
type Reading = { address: string; expected?: undefined } | { address?: undefined; expected: string }

export function parseAddress(typed: string): Reading {
  const [, host, prefix] = /^(.*?)(?:\/(\d+))?$/s.exec(typed.trim())!
  const bare = withoutPort(host)
  const decimal = bare.replace(/(?<=^|\.)0+(?=\d)/g, '')
  const isV4 = ipaddr.IPv4.isValidFourPartDecimal(decimal)
  if (!isV4 && !ipaddr.IPv6.isValid(bare)) {
    return { expected: 'a whole address such as 203.0.113.9 or 2001:db8::1' }
  }
  if (isV4 && ipaddr.IPv4.isValid(bare) && ipaddr.IPv4.parse(bare).toString() !== decimal) {
    return { expected: `an address such as ${decimal} (a leading zero can mean octal)` }
  }

  const address = isV4 ? decimal : countedAddress(bare)
  const longest = isV4 ? 32 : 128
  const shortest = address.includes(':') ? HOUSEHOLD : longest
  const bits = Number(prefix ?? longest)
  if (bits >= shortest && bits <= longest) return { address }
  return { expected: `one address, or an IPv6 range within one /${HOUSEHOLD}` }
}

/** Whether it is written like an address, unlike a hash of one or a word such as "unknown". */
export function resemblesAddress(value: unknown): value is string {
  return typeof value === 'string' && /^[\s\da-f.:/[\]]+$/i.test(value) && /[.:]/.test(value)
}
