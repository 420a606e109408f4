import { execFile, spawn, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, existsSync, mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { Redis } from 'ioredis'
import mysql from 'mysql2/promise'
import pg from 'pg'

export const HOST = '127.0.0.1'

export function find(program: string) {
  return process.env
    .PATH!.split(delimiter)
    .map((folder) => join(folder, program))
    .find(existsSync)
}

export const has = (program: string) =>
  find(program) !== undefined && (process.env.TEST_SERVERS?.split(' ').includes(program) ?? true)

async function tryListen(port: number) {
  const server = createServer().listen(port, HOST).unref()
  return once(server, 'listening').then(
    () => server,
    () => undefined
  )
}

const BLOCK = 50
const ports: number[] = []

/**
 * A process keeps the first port of a block open and hands out the rest, so no two tests get the
 * same one. They are below the range that outgoing sockets take, so a stopped server can come back.
 */
export async function freePort(): Promise<number> {
  while (ports.length === 0) {
    const first = 10_000 + BLOCK * Math.floor(Math.random() * 440)
    if (await tryListen(first))
      for (let port = first + 1; port < first + BLOCK; port++) ports.push(port)
  }
  const port = ports.pop()!
  const probe = await tryListen(port)
  if (!probe) return freePort()
  await once(probe.close(), 'close')
  return port
}

/** Retries until `check` neither throws nor returns false. */
export async function eventually<T>(check: () => T | Promise<T>, patience = 30_000): Promise<T> {
  for (const until = Date.now() + patience; ; await sleep(25)) {
    try {
      const result = await check()
      if (result !== false) return result
      throw new Error(`Still false: ${check}`)
    } catch (error) {
      if (Date.now() > until) throw error
    }
  }
}

const running = new Set<ChildProcess>()
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')))

export class Server {
  child!: ChildProcess

  constructor(
    readonly port: number,
    readonly dir: string,
    readonly command: string[],
    readonly ping: () => Promise<unknown>,
    readonly stopSignal: NodeJS.Signals = 'SIGKILL'
  ) {}

  async start(triesLeft = 3): Promise<this> {
    const child = spawn(this.command[0], this.command.slice(1), { stdio: 'ignore', cwd: this.dir })
    running.add(child.on('exit', () => running.delete(child)))
    this.child = child
    await eventually(async () => void (running.has(child) && (await this.ping())), 90_000)
    if (running.has(child)) return this
    if (triesLeft === 0) throw new Error(`This ended as it started: ${this.command.join(' ')}`)
    await sleep(500)
    return this.start(triesLeft - 1)
  }

  /** Keeps the data, for `start` to find. */
  async kill(signal = this.stopSignal) {
    if (!running.has(this.child)) return
    this.child.kill(signal)
    this.child.kill('SIGCONT')
    await once(this.child, 'exit')
  }

  async stop() {
    await this.kill()
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 })
  }
}

export function scratch() {
  const dir = mkdtempSync(join(tmpdir(), 'quotas-'))
  chmodSync(dir, 0o777)
  return dir
}

/** Runs one command on a connection of its own. */
export async function redisCall(port: number, command: string, ...args: (string | number)[]) {
  const client = new Redis(port, HOST, { retryStrategy: () => null, lazyConnect: true })
  try {
    await client.on('error', () => {}).connect()
    return (await client.call(command, ...args)) as any
  } finally {
    client.disconnect()
  }
}

export async function startRedis(args: string[] = [], program = 'redis-server') {
  const port = await freePort()
  const command = [program, '--port', `${port}`, '--bind', HOST, '--save', '', ...args]
  const server = new Server(port, scratch(), command, () => redisCall(port, 'ping'))
  return Object.assign(await server.start(), {
    config: { host: HOST, port },
    call: (name: string, ...rest: (string | number)[]) => redisCall(port, name, ...rest),
  })
}

export type RedisServer = Awaited<ReturnType<typeof startRedis>>

export async function startClusterNode(args: string[]) {
  const bus = await freePort()
  const node = await startRedis([
    ...['--cluster-enabled', 'yes', '--cluster-port', `${bus}`],
    ...['--cluster-require-full-coverage', 'no', ...args],
  ])
  return Object.assign(node, {
    join: (known: RedisServer) => known.call('cluster', 'meet', HOST, node.port, bus),
  })
}

/** One node that has every slot, which imitates a host that puts a cluster behind one address. */
export async function startClusterAtOneAddress(args: string[] = []) {
  const node = await startClusterNode(['--cluster-announce-ip', HOST, ...args])
  await node.call('cluster', 'addslotsrange', 0, 16_383)
  await eventually(async () => /state:ok/.test(await node.call('cluster', 'info')))
  return node
}

export async function startCluster(args: string[] = []) {
  const nodes: RedisServer[] = []
  for (let index = 0; index < 3; index++) {
    const node = await startClusterNode(args)
    const slots = [index, index + 1].map((part) => Math.round((part * 16_384) / 3))
    await node.call('cluster', 'addslotsrange', slots[0], slots[1] - 1)
    await node.call('cluster', 'set-config-epoch', index + 1)
    if (index > 0) await node.join(nodes[0])
    nodes.push(node)
  }
  for (const node of nodes) {
    await eventually(async () =>
      /state:ok[^]*slots_ok:16384/.test(await node.call('cluster', 'info'))
    )
  }
  return {
    nodes,
    config: { clusters: nodes.map((node) => node.config) },
    stop: () => Promise.all(nodes.map((node) => node.stop())),
  }
}

export async function startPostgres(settings = ['fsync=off']) {
  const [port, dir] = [await freePort(), scratch()]
  // PostgreSQL refuses to run as root.
  const as =
    process.getuid?.() === 0 ? ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'] : []
  const [init, ...initArgs] = [
    ...as,
    find('initdb')!,
    '-D',
    'data',
    '-U',
    'postgres',
    '-E',
    'UTF8',
    '-N',
  ]
  await promisify(execFile)(init, initArgs, { cwd: dir })

  const connection = { host: HOST, port, user: 'postgres', database: 'postgres' }
  const options = [`listen_addresses=${HOST}`, 'unix_socket_directories=', ...settings]
  const postgres = join(find('initdb')!, '../postgres')
  const command = [
    ...as,
    postgres,
    '-D',
    'data',
    '-p',
    `${port}`,
    ...options.flatMap((one) => ['-c', one]),
  ]
  const ping = async () => {
    const client = new pg.Client(connection)
    await client.connect()
    await client.end()
  }
  const server = await new Server(port, dir, command, ping, 'SIGQUIT').start()
  return Object.assign(server, { config: { client: 'pg' as const, connection } })
}

export async function startMysql() {
  const [port, dir] = [await freePort(), scratch()]
  const user = process.getuid?.() === 0 ? ['--user=root'] : []
  const common = ['--no-defaults', `--datadir=${dir}/data`, '--innodb-flush-method=nosync', ...user]
  await promisify(execFile)('mysqld', [...common, '--initialize-insecure'])

  const network = [
    `--port=${port}`,
    `--bind-address=${HOST}`,
    `--socket=${dir}/socket`,
    '--mysqlx=off',
  ]
  const ping = async () => {
    const client = await mysql.createConnection({ host: HOST, port, user: 'root' })
    await client.query('create database if not exists app')
    await client.end()
  }
  const server = await new Server(
    port,
    dir,
    ['mysqld', ...common, ...network, '--skip-log-bin'],
    ping
  ).start()
  const connection = { host: HOST, port, user: 'root', database: 'app' }
  return Object.assign(server, { config: { client: 'mysql2' as const, connection } })
}

export async function startSqlite() {
  const dir = scratch()
  const connection = { filename: join(dir, 'app.sqlite3') }
  return {
    config: { client: 'better-sqlite3' as const, connection, useNullAsDefault: true },
    stop: async () => rmSync(dir, { recursive: true, force: true }),
  }
}
