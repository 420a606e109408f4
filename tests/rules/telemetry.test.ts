import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import * as ownApi from '@opentelemetry/api'
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base'
import { expect, onTestFinished, test } from 'vitest'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { createHarness } from '../../src/testing/harness.js'
import { scratch } from '../helpers/servers.js'

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** The API as an app has it when npm could not share one copy. */
function copyOfApi(version: string): typeof ownApi {
  const [require, folder] = [createRequire(import.meta.url), scratch()]
  onTestFinished(() => rmSync(folder, { recursive: true }))
  cpSync(dirname(require.resolve('@opentelemetry/api')), folder, { recursive: true })
  const file = join(folder, 'version.js')
  writeFileSync(file, `${readFileSync(file)}\nexports.VERSION = '${version}'`)
  return require(folder)
}

test.each([
  ['the same copy of the API', () => ownApi],
  ['another copy', () => copyOfApi('1.9.0')],
  ['an older copy', () => copyOfApi('1.7.0')],
  ['a newer copy', () => copyOfApi('1.10.0')],
])('reports to providers that %s registers later, with no tenant in a metric', async (_, load) => {
  const { metrics, trace } = load()
  onTestFinished(
    () => void Reflect.deleteProperty(globalThis, Symbol.for('opentelemetry.js.api.1'))
  )
  const { quotas, components } = createHarness(new MemoryStore(), {
    plans: { defaultPlan: 'free', definitions: { free: { limits: { api: 5 } } } },
  })
  const tenant = { id: 'acme' }
  await quotas.consume(tenant, 'api')

  const [reader, exporter] = [new Reader(), new InMemorySpanExporter()]
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }))
  trace.setGlobalTracerProvider(
    new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] })
  )
  await quotas.consume(tenant, 'api', 4)
  await quotas.attempt(tenant, { api: 1 })
  await components.close()

  const { resourceMetrics } = await reader.collect()
  const found = resourceMetrics.scopeMetrics[0].metrics
  const points = Object.fromEntries(
    found.map(({ descriptor, dataPoints }) => [descriptor.name, dataPoints])
  )
  expect(points['quota.usage']).toMatchObject([{ value: 4, attributes: { 'quota.name': 'api' } }])
  expect(points['quota.decisions']).toMatchObject([
    { value: 1, attributes: { 'quota.outcome': 'allowed', 'quota.operation': 'consume' } },
    { value: 1, attributes: { 'quota.outcome': 'refused', 'quota.operation': 'attempt' } },
  ])
  expect(points['quota.decision.duration']).toHaveLength(2)
  expect(JSON.stringify(points)).not.toContain('acme')
  expect(exporter.getFinishedSpans()).toMatchObject([
    { name: 'quota.consume', attributes: { 'tenant.id': 'acme', 'quota.names': ['api'] } },
    { name: 'quota.attempt', attributes: { 'quota.outcome': 'refused' } },
  ])
})
