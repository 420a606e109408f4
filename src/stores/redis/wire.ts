// ioredis measures and copies each key by itself, which costs up to a sixth of a decision. So this
// file writes the command's bytes. Keys are ASCII here, and only their prefix has to be measured.
import { RedisManager, type RedisConnection } from '@adonisjs/redis'

type Sendable = Parameters<RedisConnection['ioConnection']['sendCommand']>[0]

const { Command } = new RedisManager({ connection: 'none', connections: { none: {} } }, null!)

export function evalsha(...parts: Parameters<typeof encode>): Sendable {
  const [sha, prefix, [firstKey]] = parts
  // The first key is enough for a cluster to find the node.
  const command = new Command('evalsha', [sha, 1, prefix + firstKey])
  command.toWritable = () => encode(...parts)
  return command
}

function encode(sha: string, prefix: string, keys: string[], args: (string | Buffer)[]): Buffer {
  const bulk = (text: string): string => `$${text.length}\r\n${text}\r\n`
  const prefixLength = Buffer.byteLength(prefix)
  let text = `*${3 + keys.length + args.length}\r\n${bulk('evalsha')}${bulk(sha)}${bulk(`${keys.length}`)}`
  for (const key of keys) text += `$${prefixLength + key.length}\r\n${prefix}${key}\r\n`

  const values = args.map((arg) => (typeof arg === 'string' ? Buffer.from(arg) : arg))
  const room = values.reduce(
    (size, { length }) => size + length + 16,
    text.length + keys.length * (prefixLength - prefix.length)
  )
  const bytes = Buffer.allocUnsafe(room)
  let offset = bytes.write(text)
  for (const value of values) {
    offset += bytes.write(`$${value.length}\r\n`, offset)
    offset += value.copy(bytes, offset)
    offset = bytes.writeUInt16BE(0x0d0a, offset)
  }
  return bytes.subarray(0, offset)
}
