import * as http from '@adonisjs/core/http'
import type { ApplicationService } from '@adonisjs/core/types'
import { Admin } from '../src/admin/admin.js'
import { routers } from '../src/admin/routers.js'
import { QuotaError, StoreRefusal } from '../src/core/errors.js'
import type { Tenant } from '../src/core/types.js'
import { HttpBinding } from '../src/http/http_binding.js'
import { RequestQuotas, type RequestQuota } from '../src/http/request_quotas.js'
import { builtIn } from '../src/http/tenant_resolver.js'
import { watchExceptionHandler } from '../src/http/thrown.js'
import type { Components } from '../src/service/compose.js'
import { QuotaService } from '../src/service/quota_service.js'
import { Runtime } from '../src/service/runtime.js'
import { findMistake } from '../src/service/store_check.js'
import { warnOfOtherFolders } from '../src/service/upkeep.js'
import { composeFor } from './boot.js'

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
  return RequestQuotas.of(this.ctx!).resolve()
}

/** `node ace codegen` warms up a web app that never listens. Older AdonisJS versions have no modes. */
function willServe(app: ApplicationService): boolean {
  return app.getEnvironment() === 'web' && app.getMode?.() !== 'warmup'
}

export default class QuotasProvider {
  #app: ApplicationService
  #components: Components | undefined

  constructor(app: ApplicationService) {
    this.#app = app
  }

  register(): void {
    const { container } = this.#app
    container.singleton(
      Runtime,
      async () => new Runtime((this.#components = await composeFor(this.#app)))
    )
    container.singleton(QuotaService, async () => new QuotaService(await container.make(Runtime)))
    container.singleton(HttpBinding, async () => new HttpBinding(await container.make(Runtime)))
    container.singleton(
      Admin,
      async () => new Admin(await container.make(QuotaService), await container.make(Runtime))
    )
  }

  async boot(): Promise<void> {
    const { prototype } = http.HttpRequest ?? Reflect.get(http, 'Request')
    if (!('tenant' in prototype)) Object.assign(prototype, builtIn)
    http.HttpContext.getter('quota', function (this: http.HttpContext) {
      return RequestQuotas.of(this)
    })

    watchExceptionHandler()
    routers.set(this.#app, await this.#app.container.make('router'))

    // Commands that use no quota still run in an app that has the provider and no config yet.
    if (this.#app.getEnvironment() === 'console' && !this.#app.config.has('multitenancy')) return
    await this.#app.container.make(QuotaService)
  }

  /** Checks the store and converts old data before the server listens. */
  async start(): Promise<void> {
    if (!this.#components || !willServe(this.#app)) return
    const mistake = await findMistake(this.#components)
    if (mistake instanceof StoreRefusal) {
      // Open connections would keep a process alive that serves nothing.
      await this.#app.terminate().catch(() => {})
      const message = `The quota store refuses this app. ${mistake.message}`
      throw new QuotaError('E_QUOTA_STORE_REFUSED', message)
    }
    // A fault lets no call through, and a migration mends it without a restart.
    const { store, folder, reporter } = this.#components.environment
    if (mistake) reporter.failure('Quotas cannot be counted', mistake)
    // Spares the first request the wait. A fault is left for that request to report.
    else void this.#components.poller.ready()?.catch(() => {})
    await warnOfOtherFolders(store, folder!, reporter)
  }

  /** Hooks run in reverse, so waits end before the HTTP server starts to wait for its requests. */
  async ready(): Promise<void> {
    this.#app.terminating(() => this.#components?.waiting.close())
  }

  /** The store's connections are its own, so it does not matter which provider shuts down first. */
  async shutdown(): Promise<void> {
    if (this.#components) (await this.#app.container.make(Runtime)).restore()
    await this.#components?.close()
  }
}
