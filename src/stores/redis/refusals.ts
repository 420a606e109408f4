import { StoreRefusal } from '../../core/errors.js'

const CONFIG = 'config/redis.ts'
const IS_CLUSTER = `Redis is a cluster, but is configured as one server: list it under "clusters" in ${CONFIG}`

export const CROSS_SLOT = /\bCROSSSLOT\b/

/** What Redis may answer, and what that means. The first match counts. */
const ANSWERS: [answer: RegExp, meaning: string][] = [
  [
    /^All sentinels.*\b(NOAUTH|WRONGPASS|NOPERM)\b/,
    `Sentinel does not accept the login: check "sentinelUsername" and "sentinelPassword" in ${CONFIG}`,
  ],
  [/No such master/, `Sentinel does not know the master: check "name" in ${CONFIG}`],
  [/unknown command .sentinel/i, `The server is not a Sentinel: check "sentinels" in ${CONFIG}`],
  [/\bNOAUTH\b/, `Redis needs a password: set "password" in ${CONFIG}`],
  [
    /\bWRONGPASS\b|invalid password/,
    `Redis does not accept the login: check "username" and "password" in ${CONFIG}`,
  ],
  [/^DENIED\b/, 'Redis is in protected mode: give it a password'],
  [/DB index is out of range/, `Redis has no such database: check "db" in ${CONFIG}`],
  [/^MOVED\b/, IS_CLUSTER],
  [
    /SELECT is not allowed in cluster/,
    `Redis is a cluster, which has one database: remove "db" from ${CONFIG}`,
  ],
  [CROSS_SLOT, 'Redis has become a cluster since this process connected: restart the app'],
  // That is the shebang of a script.
  [/user_script:1: unexpected symbol near '#'/, 'Redis is too old: use 7.0 or later, or Valkey'],
  [
    /unknown command .info\b/i,
    `The server has no INFO command: set "enableReadyCheck" to false in ${CONFIG}`,
  ],
  [
    /cluster support disabled/,
    `Redis is one server, but is configured as a cluster: replace "clusters" with "host" and "port" in ${CONFIG}`,
  ],
  [
    /unknown command .eval/i,
    `The server does not run scripts: enable EVAL and EVALSHA, or check "port" in ${CONFIG}`,
  ],
  [/NOPERM.*'eval(sha)?'/, 'The Redis user may not run scripts: add "+eval +evalsha" to its ACL'],
]

const DENIED =
  /\bNOPERM\b|ACL failure in script|The user executing the script|Unknown (Redis )?command called from/
const DENIED_KEY = /access .*\bkeys?\b/
const DENIED_COMMAND = /run the '([\w|]+)' command/

/** Redis repeats the arguments of a command that it does not know, and `AUTH` has a password. */
const ARGUMENTS = /,? with args beginning with:.*/s

/** ioredis attaches the command to its error, and a logger would print the password in it. */
export function withoutSecrets(error: Error): Error {
  const message = error.message.replace(ARGUMENTS, '')
  if (message !== error.message) Object.assign(error, { message, stack: `Error: ${message}` })
  for (const field of ['command', 'previousErrors']) Reflect.deleteProperty(error, field)
  const { lastNodeError } = error as { lastNodeError?: Error }
  if (lastNodeError) withoutSecrets(lastNodeError)
  return error
}

export function deniedCommands(names: string[]): StoreRefusal {
  const rules = names.map((name) => `+${name.toLowerCase()}`).join(' ')
  return new StoreRefusal(
    'NOPERM',
    `The Redis user may not run every command that quotas need: add "${rules}" to its ACL, or have the host enable that`
  )
}

/** The refusal that an error amounts to, if any. `prefix` is the start of the store's keys. */
export function asRefusal({ message }: Error, prefix: string): StoreRefusal | undefined {
  const answer = message.replace(/^All sentinels.*Last error: /, '').slice(0, 200)
  const code = /^[A-Z]{3,}\b/.exec(answer)?.[0] ?? 'ERR'
  const meaning = ANSWERS.find(([pattern]) => pattern.test(message))?.[1]
  if (meaning) return new StoreRefusal(code, `${meaning} (${answer})`)
  if (!DENIED.test(message)) return

  const command = DENIED_COMMAND.exec(message)?.[1]
  if (command) return deniedCommands([command])
  // Without the format's number, because the conversion reads the keys of the one before.
  const keys = `~${prefix.replace(/\d+:$/, '')}*`
  const fix = DENIED_KEY.test(message)
    ? `The Redis user may not use the quota keys: add "${keys}" to its ACL`
    : 'The Redis user may not run a command that quotas need: "node ace quotas:doctor" or "ACL LOG" names it'
  return new StoreRefusal('NOPERM', `${fix} (${answer})`)
}
