import { configProvider } from '@adonisjs/core'
import type { ConfigProvider } from '@adonisjs/core/types'
import { invalidConfig } from '../core/errors.js'
import { CONFIG_WORDING, Options } from '../core/options.js'
import { DAY, SECOND } from '../core/windows/duration.js'
import type { LedgerSettings } from '../ledger/ledger.js'
import type { Settings } from '../service/settings.js'
import type { QuotaStore } from '../stores/contract.js'
import { guardStore } from '../stores/guard.js'
import { readDelivery } from './read_delivery.js'
import { readPlans } from './read_plans.js'
import { POLICIES } from './read_quota.js'
import { stores } from './stores.js'
import type { StoreFactory } from './types.js'

const KEYS =
  'store tenants plans quotas subjects resilience idempotency ledger headers renderRefusal clock'

function openConfig(config: unknown): Options {
  return new Options(config, KEYS.split(' '), CONFIG_WORDING)
}

/** The provider of the store that the config chooses. */
export function readStore(config: unknown): ConfigProvider<StoreFactory> {
  const expected = 'stores.redis(), stores.database(), stores.memory() or a QuotaStore'
  const provider = openConfig(config).read('store', expected, (value) => {
    const store = Object(value) as QuotaStore & Partial<ConfigProvider<StoreFactory>>
    if (store.type === 'provider') return value as ConfigProvider<StoreFactory>
    if (!store.dependency || !store.batchSize || !store.producers || !('cancel' in store)) return
    return configProvider.create(async () => ({
      dependency: store.dependency,
      create: () => guardStore(store),
    }))
  })
  return provider ?? stores.redis()
}

function readSubjects(root: Options): Settings['subjects'] {
  const section = root.section('subjects')
  const reserved = section.keys.find((name) => name === 'tenant' || name === 'global')
  if (reserved)
    throw invalidConfig(section.path(reserved), 'this name is a value of "per" already: rename it')
  const names = section.keys.filter((name) => section.get(name) !== undefined)
  return new Map(names.map((name) => [name, section.callback(name)!]))
}

function readLedger(root: Options): LedgerSettings | undefined {
  if (root.get('ledger') === undefined) return
  const section = root.section('ledger', [
    'connection',
    'flushEvery',
    'keepFor',
    'destinations',
    'deliverEvery',
  ])
  const keepFor = section.duration('keepFor')
  if (keepFor && keepFor < DAY) throw invalidConfig(section.path('keepFor'), 'give a day at least')
  const flushEvery = section.duration('flushEvery') ?? 5 * SECOND
  if (flushEvery > DAY) throw invalidConfig(section.path('flushEvery'), 'give a day at the most')
  return { connection: section.text('connection'), flushEvery, keepFor }
}

/** Some defaults depend on the store's `dependency`. */
export function readConfig(config: unknown, dependency: string = 'redis'): Settings {
  const root = openConfig(config)
  const tenants = root.section('tenants', ['resolve', 'find', 'search', 'name'])
  const resilience = root.section('resilience', ['redis', 'database', 'timeout'])
  const [redis, database] = ['redis', 'database'].map((name) =>
    resilience.section(name, ['quota']).choice('quota', POLICIES)
  )

  const subjects = readSubjects(root)
  const ledger = readLedger(root)
  const onSql = dependency === 'database'
  const policy = (onSql ? database : redis) ?? 'fail-open'
  const planned = readPlans(root, { subjects: [...subjects.keys()], policy, ledger: !!ledger })

  return {
    ...planned,
    resolveTenant: tenants.callback('resolve'),
    findTenant: tenants.callback('find'),
    searchTenants: tenants.callback('search'),
    tenantName: tenants.callback('name'),
    subjects,
    timeout: resilience.duration('timeout') ?? (onSql ? 2 * SECOND : 500),
    idempotencyTtl: root.section('idempotency', ['ttl']).duration('ttl') ?? DAY,
    ledger,
    delivery: readDelivery(root.section('ledger'), planned.plans, !!tenants.callback('find')),
    refusalStyle: {
      headers:
        root.get('headers') !== false &&
        (root.choice('headers', ['x-ratelimit', 'ietf', 'both'] as const) ?? 'x-ratelimit'),
      render: root.callback('renderRefusal'),
    },
    clock: root.read('clock', '{ now: () => epoch ms }', (value) =>
      typeof Object(value).now === 'function' ? (value as Settings['clock']) : undefined
    ),
  }
}
