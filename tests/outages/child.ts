// An app process that does what its parent says, and prints its log and its results.
import { createInterface } from 'node:readline'
import { startApp } from './app.js'

const { redis, tmp, skew = 0 } = JSON.parse(process.argv[2])
const realNow = Date.now
Date.now = () => realNow() + skew

const print = (line: object) => console.log(JSON.stringify(line))
const { app, quotas } = await startApp(
  {
    redis,
    tmp,
    multitenancy: {
      plans: { defaultPlan: 'free', definitions: { free: { limits: {} } } },
      quotas: {
        api: { mode: 'fixed-window', window: 'year', limit: 1_000_000 },
        minute: { mode: 'sliding-log', window: 'minute', limit: 10 },
        clocked: { mode: 'fixed-window', window: 'year', limit: 10 },
        login: { mode: 'sliding-log', window: 'hour', limit: 5, onOutage: 'fail-closed' },
      },
    },
  },
  print
)

async function run({ id, quota, times }: any) {
  const calls = Array.from({ length: times }, () => quotas.attempt({ id: 'acme' }, { [quota]: 1 }))
  print({ started: id })
  const results = await Promise.allSettled<any>(calls)
  const count = (test: (result: any) => boolean) => results.filter(test).length
  print({
    id,
    allowed: count(({ value }) => value?.allowed),
    degraded: count(({ value }) => value?.degraded),
    unavailable: count(({ reason }) => reason?.status === 503),
  })
}

const input = createInterface(process.stdin)
input.on('line', (line) => run(JSON.parse(line)))
input.on('close', () => app.isTerminating || app.terminate())
app.terminating(() => void process.stdin.destroy())
