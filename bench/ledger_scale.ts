import { Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { PeriodOperator } from '../src/admin/period_operator.js'
import { DAY, HOUR } from '../src/core/windows/duration.js'
import { formatExport } from '../src/ledger/export_formats.js'
import { migrate } from '../tests/helpers/migrate.js'
import { startPostgres } from '../tests/helpers/servers.js'
import { open, withKnex } from '../tests/ledger/setup.js'

const [FROM, TO] = [new Date('2030-01-01'), new Date('2031-01-01')]
const HOURS = 8760
const TENANTS = Math.ceil(10_000_000 / HOURS)
const TENANTS_READ = 51
const MODELS = 5

/**
 * Every tenant has usage in every hour of a year, and a period for each day. The rows go in hour by
 * hour, as flushes would write them, so one tenant's rows are spread over the whole table. Each
 * hour has one of five models, and each day all five. Each day also has a refund.
 */
function fill(config: object) {
  const grid = (steps: number) =>
    `from generate_series(0, ${steps - 1}) step, generate_series(1, ${TENANTS}) tenant order by step`
  const at = (length: number) => `${FROM.getTime()} + step::bigint * ${length}`
  return withKnex(config, async (db) => {
    await migrate(config)
    await db.raw(`insert into quota_usage (tenant, quota, starts_at, amount)
      select tenant, 'plain', ${at(HOUR)}, 5 ${grid(HOURS)}`)
    await db.raw(`insert into quota_totals (tenant, quota, counter_type, part, period, starts_at, first_at,
        last_at, ends_at, latest_end, included, overage, plan_limit, changed)
      select tenant, 'plain', 'cr', 0, ${Array(4).fill(at(DAY))}, ${Array(2).fill(`${at(DAY)} + ${DAY}`)},
        100, 20, 100, 1 ${grid(365)}`)
    const byModel = (hours: number, model: string, amount: string) =>
      `insert into quota_usage_dimensions (tenant, quota, hours, starts_at, combination, dimensions, amount)
       select tenant, 'plain', ${hours}, ${at(hours * HOUR)}, left(md5((${model})::text), 27),
         '{"apiKey":"key-' || tenant || '","model":"model-' || ${model} || '"}', ${amount}`
    await db.raw(`${byModel(1, `step % 24 % ${MODELS}`, '5')} ${grid(HOURS)}`)
    const eachModel = grid(365).replace(' order', `, generate_series(0, ${MODELS - 1}) model order`)
    await db.raw(
      `${byModel(24, 'model', `5 * ((23 - model) / ${MODELS} + 1)`)} ${eachModel}, model`
    )
    await db.raw(`insert into quota_changes (tenant, quota, made_at, amount, details)
      select tenant, 'plain', ${at(DAY)}, -1, '{"action":"refund"}' ${grid(365)}`)
    await db.raw('vacuum analyze')
  })
}

type App = Awaited<ReturnType<typeof open>>

/** Each read is of a tenant that has not been read before. */
async function timeReads(firstTenant: number, read: (tenant: { id: number }) => Promise<void>) {
  const times = []
  for (let index = 0; index < TENANTS_READ; index++) {
    const startedAt = performance.now()
    await read({ id: firstTenant + 20 * index })
    times.push(performance.now() - startedAt)
  }
  times.sort((a, b) => a - b)
  return { medianMs: times[TENANTS_READ >> 1], slowestMs: times.at(-1)! }
}

function timeHistory(
  { quotas }: App,
  step: 'hour' | 'day',
  firstTenant: number,
  groupBy?: string[]
) {
  return timeReads(firstTenant, async (tenant) => {
    const points = await quotas.history(tenant, 'plain', { from: FROM, to: TO, step, groupBy })
    if (points.reduce((sum, { amount }) => sum + amount, 0) !== 5 * HOURS)
      throw new Error('Wrong history')
    if (points.some(({ dimensions }) => dimensions?.model === null)) throw new Error('Wrong parts')
  })
}

/** What the dashboard asks the ledger for on a tenant's page, and on one of its periods. */
async function timeTenantPage({ quotas, ledger, components }: App) {
  const settings = { ...components.settings, findTenant: (id: string) => ({ id }) }
  const periods = new PeriodOperator({ ...components, settings })
  const [quota, from] = ['plain', new Date('2030-06-01')]
  const after = (days: number) => new Date(from.getTime() + days * DAY)
  const expect = (found: number, wanted: number) => {
    if (found !== wanted) throw new Error(`Got ${found}, not ${wanted}`)
  }
  const byModel = async (tenant: { id: number }, step: 'hour' | 'day', days: number) =>
    (await quotas.history(tenant, quota, { from, to: after(days), step, groupBy: ['model'] }))
      .length
  return {
    periods: await timeReads(2, async ({ id }) =>
      expect((await periods.list(`${id}`, { quota })).meta.total, 365)
    ),
    period: await timeReads(3, async ({ id }) =>
      expect((await periods.one(`${id}`, { quota, at: '2030-06-01' })).usage, 120)
    ),
    changes: await timeReads(4, async (tenant) =>
      expect((await ledger.changes(tenant, 20)).length, 20)
    ),
    periodChanges: await timeReads(5, async (tenant) =>
      expect((await ledger.changes(tenant, 20, { quota, from, to: after(1) })).length, 1)
    ),
    monthByDay: await timeReads(7, async (tenant) =>
      expect(await byModel(tenant, 'day', 30), 30 * MODELS)
    ),
    dayByHour: await timeReads(8, async (tenant) => expect(await byModel(tenant, 'hour', 1), 24)),
  }
}

/** The heap is read after a full collection, every 20,000 lines. */
async function measureExport({ ledger }: App) {
  setFlagsFromString('--expose-gc')
  const collect = runInNewContext('gc')
  const heapMb = () => (collect(), process.memoryUsage().heapUsed / 2 ** 20)
  const heapBeforeMb = heapMb()
  const startedAt = performance.now()
  const rows = await ledger.export()
  const closingSeconds = (performance.now() - startedAt) / 1000

  let lines = 0
  let heapPeakMb = 0
  const sink = new Writable({
    write(chunk: Buffer, _encoding, done) {
      for (const byte of chunk) {
        if (byte === 10 && ++lines % 20_000 === 0) heapPeakMb = Math.max(heapPeakMb, heapMb())
      }
      done()
    },
  })
  await pipeline(formatExport(rows, 'csv'), sink)
  const streamingSeconds = (performance.now() - startedAt) / 1000 - closingSeconds
  return { rows: lines - 1, closingSeconds, streamingSeconds, heapBeforeMb, heapPeakMb }
}

/** One tenant's year of history and its page, and the heap during an export, on PostgreSQL with 10,000,000 rows. */
export async function ledgerScale() {
  const server = await startPostgres()
  try {
    await fill(server.config)
    const app = await open({
      sql: server.config,
      quotas: { plain: { dimensions: ['model', 'apiKey'] } },
    })
    await app.ledger.check()
    const figures = {
      usageRows: TENANTS * HOURS,
      historyByDay: await timeHistory(app, 'day', 1),
      historyByHour: await timeHistory(app, 'hour', 11),
      groupedByDay: await timeHistory(app, 'day', 6, ['model']),
      groupedByHour: await timeHistory(app, 'hour', 16, ['model']),
      tenantPage: await timeTenantPage(app),
      export: await measureExport(app),
    }
    await app.components.close()
    return figures
  } finally {
    await server.stop()
  }
}
