// Every tenant's period ends at once with overage still to send, and as many tenants are idle.
// Usage: node --expose-gc --import=@poppinss/ts-exec bench/delivery.ts [tenants]
import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { stripeMeters } from '../src/delivery/stripe.js'
import { StripeMock, clientFor } from '../tests/delivery/stripe_mock.js'
import { migrate } from '../tests/helpers/migrate.js'
import { startPostgres } from '../tests/helpers/servers.js'
import { open, withKnex } from '../tests/ledger/setup.js'

const TENANTS = Number(process.argv[2] ?? 100_000)
const [START, END] = [Date.UTC(2031, 0), Date.UTC(2031, 1)]
const LATENCY = 40

/** It runs in a process of its own, so that its events are not in the measured heap. */
async function serveStripe() {
  let offset = 0
  const mock = new StripeMock(() => Date.now() + offset)
  mock.latency = LATENCY
  process.on('disconnect', () => process.exit())
  process.on('message', (given: number) => {
    offset = given
    const { events, calls, limited } = mock
    const inTime = events.filter((one) => one.timestamp < END && one.receivedAt < END + 3_600_000)
    const billed = new Set(inTime.map(({ customer }) => customer)).size
    process.send!({ events: events.length, billed, calls, limited })
  })
  process.send!(await mock.start())
}

function fill(config: object) {
  return withKnex(config, async (db) => {
    await migrate(config)
    await db.raw(`insert into quota_totals (tenant, quota, counter_type, part, period, starts_at,
        first_at, last_at, ends_at, latest_end, included, overage, plan_limit, changed, undelivered)
      select tenant, 'tokens', 'cp', 0, ${[START, START, START, END - 1000, END, END]},
        100, 30 * (tenant % 2), 100, 1, tenant % 2 from generate_series(1, ${2 * TENANTS}) tenant`)
    await db.raw('analyze')
  })
}

async function measure(sql: object) {
  await fill(sql)
  const child = fork(new URL(import.meta.url))
  const [port] = await once(child, 'message')
  const offset = END - 2000 - Date.now()
  const ask = async () => (child.send(offset), (await once(child, 'message'))[0])
  await ask()

  const clock = {
    get time() {
      return Date.now() + offset
    },
  }
  const stripe = stripeMeters({
    client: clientFor(port),
    customer: ({ id }) => `cus_${id}`,
    meters: { tokens: { event: 'token_overage', send: 'overage' } },
  })
  const heap: number[] = []
  let found = 0
  const find = (id: string) => {
    if (++found % Math.ceil(TENANTS / 10) === 0) {
      globalThis.gc?.()
      heap.push(Math.round(process.memoryUsage().heapUsed / 2 ** 20))
    }
    return { id }
  }
  const ledger = { destinations: { stripe }, deliverEvery: '30 minutes' }
  const { quotas, components } = await open({ sql, clock, find, ledger })

  const began = performance.now()
  for (let sent = 0; sent < TENANTS && clock.time < END + 3_600_000;)
    sent += (await quotas.deliver()).sent
  const seconds = (performance.now() - began) / 1000
  const busy = await ask()
  const idleBegan = performance.now()
  for (let run = 0; run < 20; run++) await quotas.deliver()
  const idle = (performance.now() - idleBegan) / 20
  const after = await ask()
  await components.close()
  child.disconnect()

  console.log(
    `${TENANTS} tenants in ${seconds.toFixed(0)} s, ${(TENANTS / seconds).toFixed(0)} a second`
  )
  console.log(`Stripe, answering in ${LATENCY} ms:`, busy)
  console.log(`Heap after each tenth, in MB: ${heap.join(' ')}`)
  console.log(
    `A run with nothing to send: ${idle.toFixed(1)} ms, ${after.calls - busy.calls} calls`
  )
  assert.deepEqual([after.events, after.billed, after.calls], [TENANTS, TENANTS, busy.calls])
}

if (process.send) await serveStripe()
else {
  const postgres = await startPostgres([])
  await measure(postgres.config).finally(() => postgres.stop())
}
