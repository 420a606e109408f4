import { randomUUID } from 'node:crypto'
import { StoreFault } from '../core/errors.js'
import { SHARD_TAGS, quotaOfBalance } from '../core/keys.js'
import { NEVER } from '../core/operations.js'
import { balanceListKey } from '../stores/redis/balance_list.js'
import type { Connection } from '../stores/redis/connection.js'
import type { RedisJournal } from '../stores/redis/journal.js'
import { writeValue } from '../stores/redis/values.js'
import { parseCounterKey } from './records.js'
import { RedisSteps } from './redis_steps.js'
import { readOldCounter, readOldMarker } from './redis_values.js'
import type { Format1Store, OldRecord, OldSegment, Progress, Recorded, Step } from './types.js'

const KEYS_PER_STEP = 250

/** The dashboard's watchlist, which most apps on release 0.1 have. */
const WATCHLIST = `${SHARD_TAGS[0]}n:watchlist`

/** Moves the keys under `prefix:1:` to `prefix:2:`. A key and its successors share a hash tag. */
export class RedisFormat1 implements Format1Store {
  #connection: Connection
  #journal: RedisJournal
  #steps: RedisSteps

  constructor(connection: Connection, journal: RedisJournal) {
    this.#connection = connection
    this.#journal = journal
    this.#steps = new RedisSteps(connection)
  }

  /** This comes before any other use of the store, so it also finds out what the partitions are. */
  async progress(partition: number): Promise<Progress> {
    await this.#connection.findLayout()
    const [convertedAt, idsUntil] = await this.#steps.run<Buffer[]>(partition, [], 'progress')
    return { convertedAt: Number(`${convertedAt}`), idsUntil: Number(`${idsUntil}`) }
  }

  async producers(partition: number): Promise<string[]> {
    const producers: string[] = []
    for await (const keys of this.#scan(partition, 'w:*')) {
      const found = await this.#steps.read(1, partition, keys)
      producers.push(...found.map(([key, value]) => `${key} ${value.toString('hex', 0, 8)}`))
    }
    return producers
  }

  async *segments(partition: number, recorded: Recorded): AsyncIterable<OldSegment> {
    const keys = this.#journal
      .keys(partition)
      .slice(0, 2)
      .map((key) => `1:${key}`)
    const step = <T>(...args: string[]): Promise<T> => this.#steps.run(partition, keys, ...args)
    async function* pages(id: string): AsyncIterable<string> {
      for (let from = 0; ;) {
        const entries = await step<Buffer[]>('lines', id, `${from}`)
        if (entries.length === 0) return
        from += entries.length
        yield entries.join('\n')
      }
    }

    while (await step('waiting')) {
      const id = await step<Buffer | null>('seal', `${await recorded(this.#source(partition))}`)
      if (!id) return
      yield { id: `${id}`, pages: pages(`${id}`), drop: () => step('drop', `${id}`) }
    }
  }

  async *records(partition: number): AsyncIterable<OldRecord[]> {
    for await (const keys of this.#scan(partition, '[cblirognw]:*')) {
      const found = await this.#steps.read(
        1,
        partition,
        keys.filter((key) => !key.endsWith('/holds'))
      )
      if (found.length === 0) continue
      yield found.map(([key, bytes, holds]) => {
        if (parseCounterKey(key)) return { key, value: readOldCounter(key, bytes, holds) }
        return { key, value: key.includes('}w:') ? undefined : readOldMarker(bytes) }
      })
    }
  }

  async apply(
    partition: number,
    { remove, write, keepsExisting, idsUntil, now }: Step
  ): Promise<void> {
    const removed = remove.flatMap((key) => [`1:${key}`, `1:${key}/holds`])
    const [keys, values]: [string[], (string | Buffer)[]] = [[], []]
    const live = write.filter(({ value }) => value.expiresAt > now)
    for (const { key, value, kind } of live) {
      const ttl = value.expiresAt >= NEVER ? '' : String(value.expiresAt - now)
      keys.push(`2:${key}`)
      values.push(writeValue(value, kind), ttl)
      if (!('holds' in value) || value.holds.length < 2) continue
      keys.push(`2:${key}/holds`)
      values.push(
        JSON.stringify(value.holds.map(([at, lease, amount]) => [`${at}`, `${amount} ${lease}`])),
        ttl
      )
    }
    const quotas = [...new Set(live.map(({ key }) => quotaOfBalance(key)))].join(' ')
    const head = [`${idsUntil}`, quotas, `${Number(keepsExisting)}`, `${removed.length}`]
    await this.#steps.run(
      partition,
      [`2:${balanceListKey(partition)}`, ...removed, ...keys],
      'apply',
      ...head,
      ...values
    )
  }

  /**
   * If the data is as new as the ledger, it gets a journal head and is backed up. If not, it is
   * left without one, so that it is rebuilt.
   */
  async finish(partition: number, progress: Progress, recorded?: Recorded): Promise<void> {
    const isCurrent =
      recorded &&
      (await this.#isCurrent(partition, recorded)) &&
      (await recorded(this.#journal.source(partition))) === 0
    const head = { era: randomUUID(), sequence: 0, recorded: '', server: '', cursor: '0' }
    const [headKey] = this.#journal.keys(partition)
    const keys = recorded ? [`1:${headKey}`, `2:${headKey}`] : []
    await this.#steps.run(
      partition,
      keys,
      'finish',
      `${progress.convertedAt}`,
      `${progress.idsUntil}`,
      isCurrent ? JSON.stringify(head) : ''
    )
  }

  /** False if the old journal's head is missing, or the ledger is ahead of it. */
  async #isCurrent(partition: number, recorded: Recorded): Promise<boolean> {
    const [found] = await this.#steps.read(1, partition, this.#journal.keys(partition).slice(0, 1))
    const head = found && (JSON.parse(`${found[1]}`) as { sequence: number })
    return !!head && head.sequence >= (await recorded(this.#source(partition)))
  }

  /** The old journal's name in the ledger. */
  #source(partition: number): string {
    return `${this.#steps.base}1:${this.#journal.keys(partition)[0].slice(0, -':head'.length)}`
  }

  async *#scan(partition: number, rest: string): AsyncIterable<string[]> {
    const prefix = `${this.#steps.base}1:`
    const pattern = this.#connection.pattern(prefix, partition, rest)
    let cursor = '0'
    do {
      const reply = await this.#steps.run<[Buffer, Buffer[]] | null>(
        partition,
        [],
        'scan',
        cursor,
        pattern
      )
      if (!reply) return await this.#requireNothingToScan(partition)
      const keys = reply[1].map((key) => `${key}`.slice(prefix.length))
      for (let from = 0; from < keys.length; from += KEYS_PER_STEP)
        yield keys.slice(from, from + KEYS_PER_STEP)
      cursor = `${reply[0]}`
    } while (cursor !== '0')
  }

  /**
   * A new app must work on a host that denies SCAN, so this checks for well-known old keys instead.
   */
  async #requireNothingToScan(partition: number): Promise<void> {
    const found = await Promise.all([
      this.#steps.read(1, 0, [WATCHLIST]),
      this.#steps.read(1, partition, this.#journal.keys(partition).slice(0, 1)),
    ])
    if (found.flat().length === 0) return
    throw new StoreFault(
      'Redis has quota data of release 0.1. To convert it, allow SCAN in scripts'
    )
  }
}
