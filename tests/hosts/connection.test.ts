import dns from 'node:dns'
import { Secret } from '@adonisjs/core/helpers'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { startSentinel } from '../helpers/sentinel.js'
import { HOST, eventually, has, redisCall, startCluster, startRedis } from '../helpers/servers.js'
import { TENANTS, startLedger, startProcess, until } from './scene.js'

const [tenant] = TENANTS
const named = ({ port }: { port: number }) => ({ host: 'localhost', port })

/** Imitates a resolver that takes longer than the store waits for a silent server. */
function slowLookups() {
  const { lookup } = dns
  const slow = (host: string, ...rest: any[]) => {
    const run = () => (lookup as any)(host === 'localhost' ? HOST : host, ...rest)
    return host === 'localhost' ? setTimeout(run, 1200) : run()
  }
  const spy = vi.spyOn(dns, 'lookup').mockImplementation(slow as any)
  onTestFinished(() => spy.mockRestore())
}

describe.skipIf(!has('redis-server'))('the connection', () => {
  const byName = {
    'a server': async () => named(await until(startRedis())),
    'Sentinel': async () => {
      const { config } = await until(startSentinel())
      return { ...config, sentinels: config.sentinels.map(named) }
    },
    'a cluster that announces names': async () => {
      const announce = ['--cluster-announce-hostname', 'localhost']
      return (
        await until(startCluster([...announce, '--cluster-preferred-endpoint-type', 'hostname']))
      ).config
    },
    'a cluster whose names are left for TLS': async () => {
      const { nodes } = await until(startCluster())
      const dnsLookup = (host: string, done: Function) => done(null, host)
      return { clusters: nodes.map(named), clusterOptions: { dnsLookup } }
    },
  }

  test.for(Object.entries(byName))('waits for a slow name lookup: %s', async ([, start]) => {
    const store = await start()
    slowLookups()
    const { quotas } = await startProcess({ store, resilience: { timeout: 500 } })
    await quotas.consume(tenant, 'calls', 2)
    expect(await eventually(() => quotas.getUsage(tenant, 'calls'))).toBe(2)
  })

  test.for(['a server', 'a cluster'])('ignores stringNumbers on %s', async (layout) => {
    const options = { stringNumbers: true }
    const store =
      layout === 'a server'
        ? { ...(await until(startRedis())).config, ...options }
        : { ...(await until(startCluster())).config, clusterOptions: { redisOptions: options } }
    const app = await startProcess({ store, sql: await startLedger() })
    expect(await app.quotas.consume(tenant, 'calls', 2)).toBe(2)
    await app.ledger.flush()
    expect(await app.recorded(tenant)).toBe(2)
  })

  test("keeps a cluster node's own password", async () => {
    const { nodes } = await until(startCluster())
    for (const { call } of nodes) await call('config', 'set', 'requirepass', 'secret')
    const clusters = nodes.map(({ config }) => ({ ...config, password: 'secret' }))
    const { quotas } = await startProcess({ store: { clusters } })
    for (const one of TENANTS) expect(await quotas.consume(one, 'calls')).toBe(1)
  })

  test('reads a secret from its getter for each connection, behind Sentinel too', async () => {
    const { master, config } = await until(startSentinel())
    const setPassword = (password: string) =>
      redisCall(
        master.port,
        'acl',
        'setuser',
        'app',
        'on',
        'allkeys',
        '+@all',
        'resetpass',
        `>${password}`
      )
    let token = 'first'
    await setPassword(token)
    const store = {
      ...config,
      username: 'app',
      get password() {
        return new Secret(token)
      },
    }
    const { quotas } = await startProcess({ store })
    expect(await quotas.consume(tenant, 'calls')).toBe(1)
    await setPassword((token = 'second'))
    expect(await master.call('client', 'kill', 'user', 'app')).toBe(1)
    expect(await quotas.consume(tenant, 'calls')).toBe(2)
  })
})
