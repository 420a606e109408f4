import type { Components } from '../service/compose.js'
import type { QuotaService } from '../service/quota_service.js'

export type AdminParts = Pick<
  Components,
  | 'settings'
  | 'plans'
  | 'reader'
  | 'clock'
  | 'client'
  | 'outageLog'
  | 'observer'
  | 'reporter'
  | 'ledger'
  | 'deliveries'
  | 'upgrade'
>

/** What the admin routes, the commands and the health check take from the container. */
export class Admin {
  readonly service: QuotaService
  #runtime: { current: AdminParts }

  constructor(service: QuotaService, runtime: { current: AdminParts }) {
    this.service = service
    this.#runtime = runtime
  }

  get parts(): AdminParts {
    return this.#runtime.current
  }
}
