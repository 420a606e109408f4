import * as http from '@adonisjs/core/http'
import type { ApplicationService } from '@adonisjs/core/types'
import { routers } from '../src/admin/routers.js'
import { createEngine } from '../src/create_engine.js'
import type { Engine } from '../src/engine.js'
import { Account, type RequestQuota } from '../src/http/account.js'
import { builtIn } from '../src/http/caller.js'
import { watchExceptionHandler } from '../src/http/thrown.js'
import { QuotaService } from '../src/quota_service.js'
import type { Tenant } from '../src/types.js'

/** A base type, so that an app's own `tenant` overrides it rather than clashing with it. */
interface WithTenant {
  /** What `tenants.resolve` gives for this request. */
  tenant(): Promise<Tenant | null>
}

// AdonisJS 7 renamed Request to HttpRequest, and left no alias.
declare module '@adonisjs/core/http' {
  interface HttpRequest extends WithTenant {}
  interface Request extends WithTenant {}
  interface HttpContext {
    readonly quota: RequestQuota
  }
}

builtIn.tenant = function tenant(this: http.HttpRequest): Promise<unknown> {
  return Account.of(this.ctx!).resolve()
}

export default class QuotasProvider {
  #app: ApplicationService
  #engine: Engine | undefined

  constructor(app: ApplicationService) {
    this.#app = app
  }

  register(): void {
    this.#app.container.singleton(QuotaService, async () => {
      this.#engine = await createEngine(this.#app)
      return new QuotaService(this.#engine)
    })
  }

  async boot(): Promise<void> {
    const { prototype } = http.HttpRequest ?? Reflect.get(http, 'Request')
    if (!('tenant' in prototype)) Object.assign(prototype, builtIn)
    Object.defineProperty(http.HttpContext.prototype, 'quota', {
      configurable: true,
      get(this: http.HttpContext): RequestQuota {
        return Account.of(this)
      },
    })

    watchExceptionHandler()
    routers.set(this.#app, await this.#app.container.make('router'))

    // Commands that use no quota still run in an app that has the provider and no config yet.
    if (this.#app.getEnvironment() === 'console' && !this.#app.config.has('multitenancy')) return
    await this.#app.container.make(QuotaService)
  }

  /** So that the first requests after an upgrade do not find the data still being converted. */
  async start(): Promise<void> {
    if (this.#app.getEnvironment() === 'web') await this.#engine?.upgrade.prepareAll()
  }

  /** The store's connections are its own, so it does not matter which provider shuts down first. */
  async shutdown(): Promise<void> {
    await this.#engine?.close()
  }
}
