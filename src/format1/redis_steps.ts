import { readFileSync } from 'node:fs'
import { SHARD_TAGS } from '../core/keys.js'
import type { Connection } from '../stores/redis/connection.js'
import { script } from '../stores/redis/scripts.js'

const SCRIPT = script(readFileSync(new URL('redis.lua', import.meta.url), 'utf8'))

export function progressKey(partition: number): string {
  return `${SHARD_TAGS[partition]}format`
}

/** Runs the steps of `redis.lua`, for the conversion and for a move between stores. */
export class RedisSteps {
  /** What the keys of both formats start with. */
  readonly base: string
  #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
    this.base = connection.prefix.slice(0, -'2:'.length)
  }

  /** Each key starts with its format, as in `1:`. */
  run<T>(partition: number, keys: string[], ...args: (string | Buffer)[]): Promise<T> {
    const all = [`2:${progressKey(partition)}`, ...keys]
    return this.#connection.run(SCRIPT, all, args, this.base) as Promise<T>
  }

  /** Those of the keys that exist, each with its value and its set of holds. */
  async read(
    format: 1 | 2,
    partition: number,
    keys: string[]
  ): Promise<[key: string, value: Buffer, holds: string[]][]> {
    const pairs = keys.flatMap((key) => [`${format}:${key}`, `${format}:${key}/holds`])
    const reply = await this.run<(Buffer & Buffer[])[]>(partition, pairs, 'read')
    return keys.flatMap((key, index) =>
      reply[2 * index]
        ? [[key, reply[2 * index], Array.from<Buffer, string>(reply[2 * index + 1], String)]]
        : []
    )
  }
}
