// A process for the tests to kill, stall or race. It is started by `spawnWorker`.
import { once } from 'node:events'
import { TenantKey } from '../../src/core/tenant_key.js'
import { Session } from '../../src/stores/sql/session.js'
import { open } from './setup.js'

const [job, options, args] = JSON.parse(process.argv[2])
const { quotas, ledger, components, store } = await open(options)

/** Sends this process a signal once a call of the method that `matches` has returned. */
function signalAfter(signal: string, target: any, method: string, matches = (_first: any) => true) {
  const original = target[method]
  target[method] = async function (...given: unknown[]) {
    const result = await original.apply(this, given)
    if (result !== null && matches(given[0])) {
      target[method] = original
      await new Promise((sent) => process.send!('now', sent))
      process.kill(process.pid, signal)
    }
    return result
  }
}

const jobs: Record<string, (...given: any[]) => Promise<unknown>> = {
  /** `step` is a method of the journal, or the start of a statement. */
  async dieInFlush(tenant, step) {
    await quotas.track(tenant, 'calls', 1)
    // A poll for overrides has statements of its own, and leaves a stamp in another partition.
    await components.poller.rest()
    const key = TenantKey.of(tenant)
    let last = ''
    const reached = (sql: string) => {
      const found =
        sql.startsWith(step) && (step !== 'commit' || last.startsWith('insert into quota_'))
      if (!sql.includes('quota_records')) last = sql
      return found
    }
    if (step in store.journal) signalAfter('SIGKILL', store.journal, step)
    else signalAfter('SIGKILL', Session.prototype, 'query', reached)
    await ledger.durably('flush', key, key.shard, async () => {})
  },

  async stopWithLocks(tenant, signal) {
    signalAfter(signal, Session.prototype, 'query', (sql) => sql.startsWith('select id, content'))
    await quotas.track(tenant, 'calls', 1000)
  },

  async spend(tenant, calls) {
    await quotas.getUsage(tenant, 'tokens')
    process.send!('ready')
    await once(process, 'message')
    let admitted = 0
    const spend = async () => {
      for (let call = 0; call < calls / 4; call++) {
        const { allowed } = await quotas.attempt(tenant, { tokens: 1 })
        if (allowed) admitted++
      }
    }
    await Promise.all([spend(), spend(), spend(), spend()])
    process.send!(admitted)
  },

  async useTwice(tenant) {
    await quotas.track(tenant, 'calls')
    process.send!('used')
    await once(process, 'message')
    await quotas.track(tenant, 'calls')
    await ledger.flush().catch(() => {})
  },
}

await jobs[job](...args)
await components.close()
process.disconnect()
