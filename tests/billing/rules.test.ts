// One file runs all the suites, so that each server is started once.
import { afterAll, beforeAll, describe } from 'vitest'
import { migrate } from '../helpers/migrate.js'
import * as servers from '../helpers/servers.js'
import { configChanges } from './config_changes.js'
import { distinct } from './distinct.js'
import { ids } from './ids.js'
import { limits } from './limits.js'
import { outages } from './outages.js'
import { payers } from './payers.js'
import { periods } from './periods.js'
import { pools } from './pools.js'
import { rollover } from './rollover.js'
import { canBeCutOff, startScene, type Site, type Start } from './scene.js'
import { sequences } from './sequences.js'
import { steadyUsage } from './steady.js'

const { has } = servers
const SERVERS = {
  memory: [true, async () => undefined],
  redis: [has('redis-server'), servers.startRedis],
  cluster: [has('redis-server'), servers.startCluster],
  postgres: [has('initdb'), servers.startPostgres],
  mysql: [has('mysqld'), servers.startMysql],
  sqlite: [true, servers.startSqlite],
} as const
type Name = keyof typeof SERVERS

const running = new Map<Name, any>()
afterAll(() => Promise.all([...running.values()].map((server) => server?.stop())))

async function configOf(name: Name) {
  if (!running.has(name)) {
    const server: any = await SERVERS[name][1]()
    running.set(name, server)
    if (server?.config.client) await migrate(server.config)
  }
  return running.get(name)?.config
}

const PAIRS: [store: Name, ledger: Name][] = [
  ['memory', 'sqlite'],
  ['redis', 'postgres'],
  ['cluster', 'sqlite'],
  ['postgres', 'postgres'],
  ['mysql', 'mysql'],
  ['sqlite', 'sqlite'],
]

for (const [store, ledger] of PAIRS) {
  describe.runIf(SERVERS[store][0] && SERVERS[ledger][0])(`${store} store`, () => {
    const site = { name: store } as Site
    beforeAll(async () => {
      site.store = await configOf(store)
      site.ledger = await configOf(ledger)
    })
    const start: Start = (calls, options) => startScene(site, calls, options)

    describe('who pays', () => payers(start))
    describe('steady usage', () => steadyUsage(start))
    describe('periods', () => periods(start))
    describe('changes of config', () => configChanges(start, site))
    describe('changes of limit', () => limits(start))
    describe('ids and credits', () => ids(start, site))
    describe('pools', () => pools(start, site))
    describe('rollover and balances', () => rollover(start))
    describe('distinct counts', () => distinct(start, site))
    describe('random sequences', () => sequences(start))
    if (canBeCutOff(site)) describe('outages', () => outages(start))
  })
}
