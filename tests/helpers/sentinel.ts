import { mkdtempSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { eventually, freePort, HOST, redisCall, Server, startRedis } from './servers.js'

const NAME = 'quotas'

export const QUICK_SYNC = ['--repl-diskless-sync-delay', '0']

/** A master, its replica, and a Sentinel that is quick to fail over. */
export async function startSentinel() {
  const master = await startRedis(QUICK_SYNC)
  const replica = await startRedis([...QUICK_SYNC, '--replicaof', HOST, `${master.port}`])
  // Whichever is restarted comes back as the other's replica. Sentinel would take 8 s to see to it.
  master.command.push('--replicaof', HOST, `${replica.port}`)
  await eventually(async () => /state=online/.test(await master.call('info', 'replication')))

  const [port, dir] = [await freePort(), mkdtempSync(join(tmpdir(), 'quotas-'))]
  const settings = [
    `port ${port}`,
    `bind ${HOST}`,
    `sentinel monitor ${NAME} ${HOST} ${master.port} 1`,
    `sentinel down-after-milliseconds ${NAME} 1000`,
    `sentinel failover-timeout ${NAME} 3000`,
  ]
  writeFileSync(join(dir, 'sentinel.conf'), settings.join('\n'))
  const knowsReplica = async () => {
    const fields: string[] = (await redisCall(port, 'sentinel', 'replicas', NAME)).flat()
    return fields.includes('ok') && fields[fields.indexOf('flags') + 1] === 'slave'
  }
  const command = ['redis-server', 'sentinel.conf', '--sentinel']
  const sentinel = await new Server(port, dir, command, knowsReplica).start()

  return {
    master,
    replica,
    config: { name: NAME, sentinels: [{ host: HOST, port }] },
    /** Whether Sentinel has a replica that it could promote. */
    knowsReplica,
    /** Promotes the replica while the master is still up. */
    switchOver: () => eventually(() => redisCall(port, 'sentinel', 'failover', NAME)),
    promoted: () =>
      eventually(async () => {
        const [, current] = await redisCall(port, 'sentinel', 'get-master-addr-by-name', NAME)
        return Number(current) === replica.port
      }),
    stop: () => Promise.all([sentinel, master, replica].map((server) => server.stop())),
  }
}
