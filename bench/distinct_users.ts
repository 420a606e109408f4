// Redis's memory for a distinct count, with the ledger off and on.
import { setTimeout as sleep } from 'node:timers/promises'
import { startWorker } from './compare.js'
import { startServers } from './servers.js'

const USERS = Number(process.env.BENCH_USERS ?? 1_000_000)

async function measure(ledger: boolean) {
  const { config, info, stop } = await startServers(ledger ? 'ledger' : undefined)
  const used = async () => Number(/used_memory:(\d+)/.exec(await info('memory'))![1])
  const quotas = { api: { mode: 'billing-period', distinct: 'user' } }
  const worker = await startWorker({ ...config, ledger, quotas, tenants: 100, call: 'newUser' })
  try {
    const before = await used()
    const { calls } = await worker.ask('fill', USERS)
    await worker.ask('verify')
    // Until the ledger has flushed them, Redis also has a copy of each new key.
    if (ledger) await sleep(30_000)
    return Math.round(((await used()) - before) / calls)
  } finally {
    await worker.stop()
    await stop()
  }
}

export async function bytesPerDistinctUser() {
  return `${await measure(false)} with the ledger off, ${await measure(true)} with it on`
}
