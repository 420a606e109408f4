import type { HttpContext } from '@adonisjs/core/http'
import type { Want } from '../accounting/call.js'
import type { Engine } from '../engine.js'
import { invalidConfig } from '../errors.js'
import { MissingTenantException } from '../exceptions.js'
import type { Plan } from '../plans/plans.js'
import { QuotaService, engineOf } from '../quota_service.js'
import type { AnyTenant, Subjects } from '../types.js'

/** A route belongs to one app, so it can remember that app's service. */
const services = new WeakMap<object, QuotaService>()

/** The `request.tenant()` that the provider installs, unless the app has its own. */
export const builtIn: { tenant?: unknown } = {}

/** Who a request comes from. The app is asked for each thing once. */
export class Caller {
  readonly ctx: HttpContext
  /** Set by `open`, or at once if the route has been seen before. */
  engine!: Engine
  tenant: AnyTenant | null = null
  plan: Plan | undefined
  subjects: Subjects | undefined

  #resolved: Promise<unknown> | undefined

  constructor(ctx: HttpContext) {
    this.ctx = ctx
    const service = ctx.route && services.get(ctx.route)
    if (service) this.engine = engineOf(service)
  }

  async open(): Promise<Engine> {
    const service = await this.ctx.containerResolver.make(QuotaService)
    if (this.ctx.route) services.set(this.ctx.route, service)
    return (this.engine ??= engineOf(service))
  }

  /** What `tenants.resolve` gives. No tenant is not remembered, since auth may run later. */
  resolve(): Promise<unknown> {
    return (this.#resolved ??= this.#resolve())
  }

  async requireTenant(): Promise<AnyTenant> {
    return this.tenant ?? this.#keepTenant(await this.#askTenant())
  }

  async requirePlan(): Promise<Plan> {
    const { plans } = this.engine
    const tenant = this.tenant ?? this.#keepTenant(await this.#askTenant())
    return (this.plan ??= plans.planNamed(await plans.askPlan(tenant)))
  }

  /** Finds what these quotas need: the tenant and its plan, and their subjects. */
  identify(wants: Want[]): Promise<unknown> | undefined {
    const needsPlan = !this.plan && wants.some(({ quota }) => !quota.shared)
    const planned = needsPlan ? this.requirePlan() : undefined
    return wants.some(({ quota }) => quota.subject) ? this.#findSubjects(wants, planned) : planned
  }

  #askTenant(): unknown {
    const own = (this.ctx.request as { tenant?: unknown }).tenant
    const isApps = typeof own === 'function' && own !== builtIn.tenant
    return isApps ? own.call(this.ctx.request) : this.resolve()
  }

  #keepTenant(tenant: unknown): AnyTenant {
    if (!tenant) throw new MissingTenantException()
    return (this.tenant = tenant as AnyTenant)
  }

  async #findSubjects(wants: Want[], planned: Promise<Plan> | undefined): Promise<void> {
    await planned
    for (const { quota } of wants) {
      const name = quota.subject
      if (!name || (this.subjects?.[name] ?? null) !== null) continue
      const find = this.engine.settings.subjects.get(name)
      this.subjects ??= {}
      this.subjects[name] = find ? await find(this.ctx) : this.ctx.request.ip()
    }
  }

  async #resolve(): Promise<unknown> {
    const { resolveTenant } = (this.engine ?? (await this.open())).settings
    if (!resolveTenant) {
      throw invalidConfig('tenants.resolve', 'add a function that gives the tenant of a request')
    }
    const tenant = await resolveTenant(this.ctx)
    if (!tenant) this.#resolved = undefined
    return tenant ?? null
  }
}
