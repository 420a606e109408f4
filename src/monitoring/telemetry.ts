import {
  createNoopMeter,
  type Counter,
  type Histogram,
  type MeterProvider,
  type Tracer,
  type TracerProvider,
} from '@opentelemetry/api'
import type { AdmissionResult } from '../usage/admission_result.js'

const SCOPE = 'adonisjs-tenant-quotas'

/**
 * Every copy of the API keeps its providers here, from when an app registers the first one. They
 * are read directly, because this package's copy would ignore those of an older copy in the app.
 */
const REGISTRY = Symbol.for('opentelemetry.js.api.1')

type Registry = { trace?: TracerProvider; metrics?: MeterProvider }

type Instruments = { decisions: Counter; units: Counter; duration: Histogram }

function outcomeLabel({ allowed, degraded, replayed }: AdmissionResult): string {
  if (!allowed) return 'refused'
  if (degraded) return 'degraded'
  return replayed ? 'replayed' : 'allowed'
}

/** Metrics and spans. A tenant's id goes on spans alone, since a label per tenant has no bound. */
export class Telemetry {
  #providers: Registry = {}
  #tracer: Tracer | undefined
  #instruments = this.#createInstruments()

  /** The time to give to `record`, or 0 while the app has no OpenTelemetry. */
  start(): number {
    return REGISTRY in globalThis ? performance.now() : 0
  }

  record(method: string, result: AdmissionResult, startTime: number): void {
    const outcome = outcomeLabel(result)
    const { decisions, units, duration } = this.#current()
    const attributes = { 'quota.operation': method, 'quota.outcome': outcome }
    duration.record((performance.now() - startTime) / 1000, attributes)

    result.entries.forEach(({ quota, amount }, index) => {
      if (!result.allowed && !result.readings[index]?.retryAt) return
      decisions.add(1, { ...attributes, 'quota.name': quota.name })
      if (result.wrote && !result.replayed && amount > 0)
        units.add(amount, { 'quota.name': quota.name })
    })

    const span = this.#tracer?.startSpan(`quota.${method}`, { startTime, attributes })
    if (!span) return
    span.setAttribute(
      'quota.names',
      result.entries.map(({ quota }) => quota.name)
    )
    if (result.tenant.id !== null) span.setAttribute('tenant.id', String(result.tenant.id))
    span.end()
  }

  recordUnavailable(method: string): void {
    if (!this.start()) return
    this.#current().decisions.add(1, {
      'quota.operation': method,
      'quota.outcome': 'unavailable',
    })
  }

  recordUnits(quota: string, amount: number): void {
    if (amount > 0 && this.start()) this.#current().units.add(amount, { 'quota.name': quota })
  }

  /** The tracer and the instruments belong to a provider, so they are made again for a new one. */
  #current(): Instruments {
    const { trace, metrics }: Registry = Reflect.get(globalThis, REGISTRY) ?? {}
    if (trace !== this.#providers.trace || metrics !== this.#providers.metrics) {
      this.#providers = { trace, metrics }
      this.#tracer = trace?.getTracer(SCOPE)
      this.#instruments = this.#createInstruments()
    }
    return this.#instruments
  }

  #createInstruments(): Instruments {
    const meter = this.#providers.metrics?.getMeter(SCOPE) ?? createNoopMeter()
    const advice = { explicitBucketBoundaries: [0.0005, 0.001, 0.002, 0.005, 0.02, 0.1, 0.5, 2] }
    return {
      decisions: meter.createCounter('quota.decisions', { unit: '{decision}' }),
      units: meter.createCounter('quota.usage', { unit: '{unit}' }),
      duration: meter.createHistogram('quota.decision.duration', { unit: 's', advice }),
    }
  }
}
