import { SHARD_TAGS } from '../../core/keys.js'
import type { Batch, BatchResult, QuotaStore } from '../contract.js'
import { BalanceList, balanceListKey } from './balance_list.js'
import { Connection, type ConnectionConfig } from './connection.js'
import { RedisJournal } from './journal.js'
import { readReply } from './reply.js'
import { ScriptRequest, type KeyContext } from './request.js'
import { BATCH_SCRIPT } from './scripts.js'

const FORMAT_VERSION = 2

/** Applies a whole batch in one run of a Lua script. */
export class RedisStore implements QuotaStore {
  readonly dependency = 'redis'
  readonly builtIn = 'redis'
  /** Small enough that Node prepares one batch while Redis runs another. */
  readonly batchSize = 128
  readonly producers = 4
  readonly journal: RedisJournal

  readonly connection: Connection
  #context: KeyContext

  private constructor(connection: Connection) {
    this.connection = connection
    const prefixLength = Buffer.byteLength(connection.prefix)
    this.#context = { prefixLength, balances: new BalanceList(), holding: new Set() }
    this.journal = new RedisJournal(connection)
  }

  /** Does not connect until the first batch. */
  static async create(
    config: ConnectionConfig,
    { prefix = 'quotas', timeout = 500 }: { prefix?: string; timeout?: number } = {}
  ): Promise<RedisStore> {
    const cluster = 'clusters' in config ? config.clusterOptions : undefined
    const options = 'clusters' in config ? { ...cluster?.redisOptions, ...cluster } : config
    const start = `${options.keyPrefix ?? ''}${prefix}:${FORMAT_VERSION}:`
    return new RedisStore(Connection.create(config, start, timeout))
  }

  partitionOf(shard: number): number {
    return this.connection.isCluster ? shard : 0
  }

  async apply(batch: Batch): Promise<BatchResult> {
    const fixedKeys = this.#fixedKeys(batch)
    if (this.journal.backupSource) {
      while (!this.journal.isVerified(batch.partition)) await this.journal.verify(batch.partition)
      fixedKeys.push(...this.journal.keys(batch.partition))
    }

    const purpose = this.journal.backupSource ? 'journaled' : 'apply'
    const { keys, bytes } = new ScriptRequest(batch, purpose, fixedKeys, this.#context)
    let reply: unknown
    try {
      reply = await this.connection.run(BATCH_SCRIPT, keys, [bytes])
    } catch (error) {
      this.journal.doubt(batch.partition)
      throw error
    }

    if (Array.isArray(reply)) {
      this.#context.balances.merge(String(reply[0]))
      return this.apply(batch)
    }
    const result = readReply(batch, reply as Buffer)
    if (!result) throw new Error('The batch was cancelled')
    result.outcomes.forEach(({ verdict, text }, index) => {
      // Another process holds units of these quotas, so the script needs their sets of holds.
      if (verdict !== 'again' || text !== 'holds') return
      for (const { rule } of batch.operations[index].entries) this.#context.holding.add(rule.quota)
    })
    return result
  }

  async cancel(batch: Batch): Promise<BatchResult | null> {
    if (this.journal.backupSource) await this.journal.verify(batch.partition)
    const { keys, bytes } = new ScriptRequest(
      batch,
      'cancel',
      this.#fixedKeys(batch),
      this.#context
    )
    const reply = await this.connection.run(BATCH_SCRIPT, keys, [bytes])
    return readReply(batch, reply as Buffer)
  }

  async diagnose(): Promise<string[]> {
    const problems = new Set<string>()
    for (const info of await this.connection.info()) {
      const field = (name: string): string => new RegExp(`^${name}:(.*)`, 'm').exec(info)?.[1] ?? ''
      const [policy, version] = [field('maxmemory_policy'), field('redis_version')]
      if (Number(field('maxmemory')) > 0 && policy !== 'noeviction') {
        problems.add(`Redis may evict counters: set maxmemory-policy to noeviction, not ${policy}`)
      }
      if (Number.parseInt(version) < 7)
        problems.add(`Redis ${version} is too old: use 7.0 or later`)
    }
    return [...problems]
  }

  async close(): Promise<void> {
    this.connection.close()
  }

  #fixedKeys({ partition, producer }: Batch): string[] {
    return [`${SHARD_TAGS[partition]}w:${producer}`, balanceListKey(partition)]
  }
}
