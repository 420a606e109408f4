import { EncryptionFactory } from '@adonisjs/core/factories/encryption'
import { readConfig } from '../config/read_config.js'
import { findSigner } from '../config/signer.js'
import type { QuotasConfig } from '../config/types.js'
import { Reporter } from '../core/reporter.js'
import { compose, type Components, type Environment } from '../service/compose.js'
import { QuotaService } from '../service/quota_service.js'
import { Runtime } from '../service/runtime.js'
import type { QuotaStore } from '../stores/contract.js'

export type Harness = {
  quotas: QuotaService
  components: Components
  events: object[]
  logs: { level: string; message: string; fields: any }[]
}

/** A service on a store, with no app around it, that keeps its events and log lines. */
export function createHarness(
  store: QuotaStore,
  config: QuotasConfig,
  ledger?: Environment['ledger'],
  folder?: string
): Harness {
  const events: Harness['events'] = []
  const logs: Harness['logs'] = []
  const log =
    (level: string) =>
    (fields: unknown, message?: string): void =>
      void logs.push({ level, message: message ?? String(fields), fields })
  const reporter = new Reporter({ info: log('info'), warn: log('warn'), error: log('error') }, {
    emit: async (_name: unknown, event: object) => void events.push(event),
  } as never)
  const signer = findSigner(new EncryptionFactory().create())
  const settings = readConfig(config, store.dependency)
  const components = compose({ settings, store, reporter, signer, ledger, folder })
  return { quotas: new QuotaService(new Runtime(components)), components, events, logs }
}
