// Compares what the clients were told with what Redis and the ledger hold.
import { inspect } from 'node:util'
import { LAST_SECOND, type Life } from './fleet.js'
import type { Reading } from './reading.js'
import { total } from './tally.js'
import { GRANT, PER, PRICES, quotasFor, unitsOf, type Units } from './workload.js'

const sum = (values: number[]) => values.reduce((a, b) => a + b, 0)

function distance(a: Units, b: Units) {
  return sum(Object.keys({ ...a, ...b }).map((name) => Math.abs((a[name] ?? 0) - (b[name] ?? 0))))
}

/** Splits off the tokens of each model, and adds what they cost: the total, rounded up once. */
function withPools(all: Units) {
  const units: Units = {}
  const values: Units = {}
  const parts: Record<string, Units> = {}
  for (const [name, amount] of Object.entries(all)) {
    const [quota, tenant, model] = name.split(' ')
    if (!model) units[name] = amount
    else {
      ;(parts[`${quota} ${tenant}`] ??= {})[model] = amount
      values[`pool ${tenant}`] = (values[`pool ${tenant}`] ?? 0) + amount * PRICES[model]
    }
  }
  for (const [pool, value] of Object.entries(values)) units[pool] = Math.ceil(value / PER)
  return { units, parts }
}

function expectationsOf(lives: Life[]) {
  const told = total(lives.flatMap(({ deltas }) => deltas))
  const keyed = Object.values(told.keyed).map((job) => ({ units: unitsOf(job) }))
  const last = lives.flatMap(({ deltas, killedAt = Infinity }) =>
    deltas.filter(({ at }) => at >= killedAt - LAST_SECOND)
  )
  const all = total([told, ...keyed])
  return { ...all, ...withPools(all.units), lastSecond: total(last).units }
}

/** What a run in which Redis loses acknowledged writes only reports. */
const EXCUSED = ['overLimit', 'sharedOver']

export function reconcile(
  lives: Life[],
  stored: Record<string, Reading>,
  { decisions, forgets }: { decisions: number; forgets?: boolean }
) {
  const expected = expectationsOf(lives)
  const grants = Object.values(expected.granted)
  const quotas: Record<string, { limit: number; onOutage: string }> = quotasFor(decisions)

  const { overLimit = 0, lost = 0, ...calls } = expected.counts
  const noCalls = { answered: 0, degraded: 0, unavailable: 0, refused: 0 }
  const counts = { ...noCalls, ...calls, units: 0, atLimit: 0, credits: 0, drawn: 0, overage: 0 }
  const kills = { killShort: 0, lastSecond: 0 }
  const errors = {
    storeOff: 0,
    ledgerOff: 0,
    creditsOff: 0,
    overageOff: 0,
    partsOff: 0,
    held: 0,
    lost,
    overLimit,
    sharedOver: 0,
    sharedShort: 0,
  }
  const wrong: string[] = []

  for (const counter of new Set([...Object.keys(expected.units), ...Object.keys(stored)])) {
    const told = expected.units[counter] ?? 0
    const { used = 0, held = 0, recorded = 0, row, parts = [], ...status } = stored[counter] ?? {}
    const [quota, tenant] = counter.split(' ')
    const { limit, onOutage } = quotas[quota]
    counts.units += told
    if (onOutage === 'fail-closed' && Math.max(used, told) > limit) errors.overLimit++
    if (onOutage === 'fail-closed' && used === limit) counts.atLimit++

    // A global counter has no history or invoice.
    if (!tenant) {
      errors.sharedOver += Math.max(0, used - told) + held
      errors.sharedShort += Math.max(0, told - used)
      if (!forgets && (used !== told || held > 0)) {
        wrong.push(`${counter}: told ${told}, store ${used}, held ${held}`)
      }
      continue
    }

    // A kill leaves a range in which the invoice may lie. All else must then agree with the invoice.
    const { usage = 0, credits = 0, overage = 0 } = row ?? {}
    const lastSecond = expected.lastSecond[counter] ?? 0
    const [least, most] = [told - lastSecond, told + (expected.inFlight[counter] ?? 0)]
    const right = Math.min(Math.max(usage, least), most)
    kills.lastSecond += lastSecond
    if (lastSecond > 0) kills.killShort += Math.max(0, told - usage)

    errors.storeOff += Math.abs(used - right)
    errors.ledgerOff += Math.max(Math.abs(recorded - right), Math.abs(usage - right))
    errors.held += held
    if ([used, recorded, usage].some((amount) => amount !== right) || held > 0) {
      const range = least === most ? '' : ` (${least} to ${most} after a kill)`
      wrong.push(
        `${counter}: told ${told}${range}, store ${used}, history ${recorded}, invoice ${usage}, held ${held}`
      )
    }

    // Which model a fraction of the pool's unit goes to depends on the order of calls.
    const toldParts = expected.parts[counter]
    for (const found of parts) {
      const off = toldParts
        ? distance(found, toldParts)
        : Math.abs(sum(Object.values(found)) - right)
      errors.partsOff += off
      if (off > 0)
        wrong.push(`${counter}: told ${inspect(toldParts ?? right)}, parts ${inspect(found)}`)
    }

    // Each credit is spent or left. What the highest plan and credits do not pay for is overage, and
    // the other quotas have a hard limit, so nothing that an outage let through is.
    const isMetered = quota === 'metered'
    const left = status.credits ?? 0
    const granted = isMetered ? GRANT * grants.filter((id) => `${id}` === tenant).length : 0
    const owed = isMetered ? Math.max(0, right - (granted - left) - limit) : 0
    const drawn = quota === 'tokens' ? right : 0
    const creditsOff = Math.abs(granted + drawn - credits - left)
    const overageOff = Math.abs(overage - owed) + Math.abs(status.overage - owed)
    counts.credits += credits - drawn
    counts.drawn += drawn
    counts.overage += overage
    errors.creditsOff += creditsOff
    errors.overageOff += overageOff
    if (creditsOff + overageOff !== 0) {
      wrong.push(
        `${counter}: owed ${owed}, billed ${overage}, status ${status.overage}; granted ${granted}, spent ${credits}, left ${left}`
      )
    }
  }

  const failed = Object.entries(errors)
    .filter(([name, amount]) => amount !== 0 && !(forgets && EXCUSED.includes(name)))
    .map(([name]) => name)
  return { counts, kills, errors, failed, wrong }
}
