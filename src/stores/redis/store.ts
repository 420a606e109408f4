import { withPools } from '../../core/entries.js'
import { SHARD_TAGS } from '../../core/keys.js'
import type { Batch, BatchResult, QuotaStore, Restoration } from '../contract.js'
import { BalanceList } from './balance_list.js'
import { nodeOptions, type ConnectionConfig } from './client.js'
import { Connection, type ConnectionSettings } from './connection.js'
import { findCaveats, findProblems } from './diagnosis.js'
import { RedisJournal } from './journal.js'
import { RedisPartition } from './partition.js'
import type { KeyContext } from './request.js'
import { RedisScan } from './scan.js'

const FORMAT_VERSION = 2

/** What stays the same through a failover. */
function address(config: ConnectionConfig): string {
  if ('clusters' in config)
    return config.clusters.map((node) => `${Object(node).host}:${Object(node).port}`).join(' ')
  const server = config.sentinels ? config.name : (config.path ?? `${config.host}:${config.port}`)
  return `${server}/${config.db ?? 0}`
}

/** Applies a whole batch in one run of a Lua script. */
export class RedisStore implements QuotaStore {
  readonly dependency = 'redis'
  readonly builtIn = 'redis'
  /** Small enough that Node prepares one batch while Redis runs another. */
  readonly batchSize = 128
  readonly producers = 4
  readonly journal: RedisJournal
  readonly scan: RedisScan

  readonly identity: string
  onRestored: (restoration: Restoration) => void = () => {}
  onSuperseded: (memo: string) => void = () => {}

  readonly connection: Connection
  #context: KeyContext
  #partitions: RedisPartition[]

  private constructor(connection: Connection, identity: string) {
    const report = (restoration: Restoration): void => this.onRestored(restoration)
    const prefixLength = Buffer.byteLength(connection.prefix)
    this.connection = connection
    this.identity = identity
    this.journal = new RedisJournal(connection, report)
    this.scan = new RedisScan(connection, this.journal)
    this.#context = { prefixLength, balances: new BalanceList(), holding: new Set() }
    const supersede = (memo: string): void => this.onSuperseded(memo)
    const parts = { connection, journal: this.journal, context: this.#context, report, supersede }
    this.#partitions = SHARD_TAGS.map((_, number) => new RedisPartition(parts, number))
  }

  /** Does not connect until the first batch. */
  static async create(
    config: ConnectionConfig,
    {
      prefix = 'quotas',
      timeout = 500,
      logins = () => [nodeOptions(config)],
    }: Partial<ConnectionSettings> = {}
  ): Promise<RedisStore> {
    const cluster = 'clusters' in config ? config.clusterOptions : undefined
    const options = 'clusters' in config ? { ...cluster?.redisOptions, ...cluster } : config
    const start = `${options.keyPrefix ?? ''}${prefix}:${FORMAT_VERSION}:`
    const connection = new Connection(config, { prefix: start, timeout, logins })
    return new RedisStore(connection, `${address(config)} ${start}`)
  }

  get mayDivide(): boolean {
    return !this.connection.isLayoutKnown
  }

  partitionOf(shard: number): number {
    return this.connection.isCluster ? shard : 0
  }

  retention(partition: number): RedisPartition {
    return this.#partitions[partition]
  }

  async apply(batch: Batch): Promise<BatchResult> {
    const result = await this.#partitions[batch.partition].run(batch, 'apply')
    if (!result) throw new Error('The batch was cancelled')
    result.outcomes.forEach(({ verdict, text }, index) => {
      // Another process holds units of these quotas, so the script needs their sets of holds.
      if (verdict !== 'again' || text !== 'holds') return
      for (const { rule } of withPools(batch.operations[index].entries))
        this.#context.holding.add(rule.quota)
    })
    return result
  }

  cancel(batch: Batch): Promise<BatchResult | null> {
    return this.#partitions[batch.partition].run(batch, 'cancel')
  }

  diagnose(): Promise<string[]> {
    return findProblems(this.connection)
  }

  caveats(): Promise<string[]> {
    return findCaveats(this.connection, !!this.journal.backupSource)
  }

  async close(): Promise<void> {
    this.connection.close()
  }
}
