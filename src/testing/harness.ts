import { EncryptionFactory } from '@adonisjs/core/factories/encryption'
import { readConfig } from '../config/read_config.js'
import { Engine } from '../engine.js'
import { QuotaService } from '../quota_service.js'
import { Reporter } from '../reporter.js'
import { signerOf } from '../signer.js'
import type { QuotaStore } from '../stores/contract.js'
import type { QuotasConfig } from '../types.js'

export type Harness = {
  quotas: QuotaService
  engine: Engine
  events: object[]
  logs: { level: string; message: string; fields: any }[]
}

/** A service on a store, with no app around it, that keeps its events and log lines. */
export function createHarness(store: QuotaStore, config: QuotasConfig): Harness {
  const events: Harness['events'] = []
  const logs: Harness['logs'] = []
  const log =
    (level: string) =>
    (fields: unknown, message?: string): void =>
      void logs.push({ level, message: message ?? String(fields), fields })
  const reporter = new Reporter({ info: log('info'), warn: log('warn'), error: log('error') }, {
    emit: async (_name: unknown, event: object) => void events.push(event),
  } as never)
  const signer = signerOf(new EncryptionFactory().create())
  const engine = new Engine(readConfig({ ...config, store }), store, reporter, signer)
  return { quotas: new QuotaService(engine), engine, events, logs }
}
