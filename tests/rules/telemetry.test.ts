import { metrics, trace } from '@opentelemetry/api'
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base'
import { expect, test } from 'vitest'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { createHarness } from '../../src/testing/harness.js'

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

test('reports to providers that are registered later, with no tenant in a metric', async () => {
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
