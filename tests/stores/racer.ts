// One of several processes that race on a store. It does what its parent asks, and answers.
import { QuotaBalanceLow, QuotaThresholdReached } from '../../src/core/events.js'
import { DatabaseStore } from '../../src/stores/database/store.js'
import { RedisStore } from '../../src/stores/redis/store.js'
import { createHarness } from '../../src/testing/harness.js'

const { server, quotas: definitions } = JSON.parse(process.argv[2])
const patient = { timeout: 30_000 }
const store = server.client
  ? new DatabaseStore(server, patient)
  : await RedisStore.create(server, patient)
const { quotas, events } = createHarness(store, {
  plans: {
    defaultPlan: 'only',
    definitions: { only: { limits: {} } },
    getBillingPeriod: ({ period }: any) => period,
  },
  quotas: definitions,
  subjects: { user: () => null },
  resilience: patient,
})

process.on('disconnect', () => process.exit())
process.on('message', async ({ method, args, count }: any) => {
  const results: unknown[] = []
  const worker = async () => {
    while (count-- > 0)
      results.push(await (quotas as any)[method](...args).catch(({ code }: any) => ({ code })))
  }
  await Promise.all(Array.from({ length: 25 }, worker))
  const thresholds = events.filter((event) => event instanceof QuotaThresholdReached)
  const lows = events.splice(0).filter((event) => event instanceof QuotaBalanceLow)
  process.send!({ results, thresholds, lows })
})
process.send!('ready')
