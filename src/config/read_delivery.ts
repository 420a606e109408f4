import { invalidConfig, quoteAll } from '../core/errors.js'
import { keyPart } from '../core/keys.js'
import type { Options } from '../core/options.js'
import { DAY, HOUR, MINUTE } from '../core/windows/duration.js'
import type { DeliverySettings, Measure, Target } from '../delivery/types.js'
import type { Plans } from '../plans/plans.js'
import type { Quota } from '../plans/quota.js'

const NAME = /^[\w-]{1,40}$/
const MEASURES = ['usage', 'overage'] as const

function isInLedger({ shared, mode }: Quota): boolean {
  return !shared && mode !== 'concurrency'
}

function readMeter(meters: Options, name: string, plans: Plans): [Quota, Measure] {
  const quota = plans.quotas.get(name)
  const fail = (fix: string): Error => invalidConfig(meters.path(name), fix)
  if (!quota) throw fail(`there is no such quota. Use one of ${quoteAll(plans.quotas.keys())}`)
  if (!isInLedger(quota))
    throw fail('the ledger does not record global, tenantless or concurrency quotas')
  const meter = meters.section(name)
  const measure = meter.require('send', `one of ${quoteAll(MEASURES)}`, (value) =>
    MEASURES.find((one) => one === value)
  )
  if (measure === 'overage' && quota.draws)
    throw fail("its overage is its pool's: meter the pool, or send 'usage'")
  return [quota, measure]
}

function readQuotas(section: Options, plans: Plans): Target['quotas'] {
  const meters = section.section('meters')
  const chosen: [Quota, Measure?][] =
    section.get('meters') === undefined
      ? [...plans.quotas.values()].filter(isInLedger).map((quota) => [quota])
      : meters.keys.map((name) => readMeter(meters, name, plans))
  if (chosen.length === 0) throw invalidConfig(section.path('meters'), 'name a quota to bill')
  return new Map(
    chosen.map(([{ name, mode }, measure]) => [
      keyPart(name),
      { measure, isBillingPeriod: mode === 'billing-period' },
    ])
  )
}

/** A shorter time would be over before a delivery could be claimed and sent. */
function readSpan(section: Options, key: string, most: number = Infinity): number {
  const span = section.duration(key)
  if (span === undefined) return Infinity
  if (span < 10 * MINUTE) throw invalidConfig(section.path(key), 'give 10 minutes at least')
  if (span > most) throw invalidConfig(section.path(key), `give ${most / DAY} days at the most`)
  return span
}

function readTarget(all: Options, name: string, plans: Plans, canFind: boolean): Target {
  const path = all.path(name)
  if (!NAME.test(name)) throw invalidConfig(path, 'name it with up to 40 letters, digits, _ or -')
  // The value is not shown, since it could hold a key.
  const destination = Object(all.get(name))
  if (typeof destination !== 'object' || typeof destination.send !== 'function')
    throw invalidConfig(path, 'give stripeMeters({ ... }), or an object with send(changes)')

  const section = all.section(name)
  // A class has its methods on its prototype, where `Options` does not look.
  const method = <T>(key: string): T | undefined =>
    typeof destination[key] === 'function'
      ? destination[key].bind(destination)
      : section.callback(key)
  const customer = method<Target['customer']>('customer')
  if (customer && !canFind) {
    const fix = `${path} needs it to find a tenant's customer, e.g. (id) => Team.find(id)`
    throw invalidConfig('tenants.find', fix)
  }
  const concurrency = section.read('concurrency', 'a whole number from 1 to 250', (value) =>
    Number.isInteger(value) && Number(value) >= 1 && Number(value) <= 250
      ? Number(value)
      : undefined
  )
  return {
    name,
    customer,
    send: method<Target['send']>('send')!,
    total: method('total'),
    quotas: readQuotas(section, plans),
    remembersFor: readSpan(section, 'remembersFor'),
    lateAfter: readSpan(section, 'lateAfter', 30 * DAY),
    concurrency: concurrency ?? 10,
  }
}

/** Nothing unless the ledger has a destination. */
export function readDelivery(
  ledger: Options,
  plans: Plans,
  canFind: boolean
): DeliverySettings | undefined {
  const all = ledger.section('destinations')
  const every = ledger.duration('deliverEvery') ?? MINUTE
  const targets = all.keys
    .filter((name) => all.get(name) !== undefined)
    .map((name) => readTarget(all, name, plans, canFind))

  const tooRare = targets.find(({ lateAfter }) => every > lateAfter / 2)
  if (tooRare || every > 24 * HOUR) {
    const most = tooRare ? `half of the time that "${tooRare.name}" takes late usage for` : 'a day'
    throw invalidConfig(ledger.path('deliverEvery'), `give ${most} at the most`)
  }
  return targets.length > 0 ? { every, targets } : undefined
}
