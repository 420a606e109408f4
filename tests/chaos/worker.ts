// One app process of the chaos run. It is under load from the start, and answers its parent.
import { on } from 'node:events'
import { Runtime } from '../../src/service/runtime.js'
import { eventually } from '../helpers/servers.js'
import { startApp } from '../outages/app.js'
import { startCallers } from './callers.js'
import { readCounters } from './reading.js'
import { openTally } from './tally.js'
import { plansFor, quotasFor } from './workload.js'

/** The level of a warning in the app's log. */
const WARN = 40

const { redis, database, tmp, file, seed, decisions, unprotected } = JSON.parse(process.argv[2])
const tally = openTally(file)
let isDraining = false

const multitenancy = {
  plans: {
    defaultPlan: 'free',
    definitions: { free: { limits: {} } },
    // Each tenant moves up and down a few times a second, and ends on the highest plan.
    getLimits: ({ id }: { id: number }) =>
      isDraining ? null : { metered: plansFor(decisions)[(id + Math.floor(Date.now() / 300)) % 3] },
  },
  quotas: quotasFor(decisions),
  ledger: { flushEvery: 1000 },
}
const { app, quotas } = await startApp({ redis, database, tmp, multitenancy }, (line) => {
  if (line.usage) tally.count('lost')
  const text = [line.msg, line.err?.message].filter(Boolean).join(': ')
  if (line.level >= WARN) tally.write({ logs: { [text.slice(0, 200)]: 1 } })
})
const { client, outageLog, ledger } = (await app.container.make(Runtime)).real

if (unprotected) {
  // As a client with no batch ids would: each resend is new, and what got no answer never ran.
  const { store } = client
  const [apply, cancel] = [store.apply.bind(store), store.cancel.bind(store)]
  let sends = 0
  store.apply = (batch) => apply({ ...batch, producer: `${batch.producer}.${sends++}` })
  store.cancel = (batch) => cancel({ ...batch, producer: `${batch.producer}.${sends++}` })
}

const isInOutage = () => outageLog.downSince !== undefined
const callers = startCallers({ quotas, tally, seed, isInOutage })

const REQUESTS: Record<string, (...args: any[]) => unknown> = {
  progress: callers.answered,
  confineTo: callers.confineTo,
  grant: callers.grant,
  async drain() {
    isDraining = true
    await Promise.all([callers.stop(), callers.granting])
    await eventually(() => !isInOutage() && outageLog.size === 0, 60_000)
    // An idle process learns from its next flush that a rebuild has taken its latest calls.
    await eventually(() => ledger!.flush(), 60_000)
    tally.write()
  },
  async read(tenants: number) {
    await eventually(() => ledger!.flush())
    return readCounters(quotas, tenants)
  },
}

// As a web server does, it finishes the requests that it has taken.
app.terminating(async () => {
  await callers.stop()
  if (process.connected) process.disconnect()
})
process.once('disconnect', () => app.isTerminating || app.terminate())
for await (const [[request, ...args]] of on(process, 'message', { close: ['disconnect'] })) {
  process.send!({ result: await REQUESTS[request](...args) })
}
