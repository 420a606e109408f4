import type { HttpContext } from '@adonisjs/core/http'
import { invalidConfig } from '../core/errors.js'
import { MissingTenantException } from '../core/exceptions.js'
import type { AnyTenant, Subjects } from '../core/types.js'
import type { Plan } from '../plans/plans.js'
import type { RequestedAmount } from '../usage/quota_request.js'
import { HttpBinding, type HttpParts } from './http_binding.js'
import { neededSubjects } from './needed_subjects.js'

/** A route belongs to one app, so its binding is taken from the container only once. */
const bindings = new WeakMap<object, HttpBinding>()

/** The `request.tenant()` that the provider installs, unless the app has its own. */
export const builtIn: { tenant?: unknown } = {}

/** Finds a request's tenant, plan and subjects, and asks the app for each only once. */
export class TenantResolver {
  readonly ctx: HttpContext
  /** Set by `open`, or at once if the route has been seen before. */
  parts!: HttpParts
  tenant: AnyTenant | null = null
  plan: Plan | undefined
  subjects: Subjects | undefined

  #resolved: Promise<unknown> | undefined
  #planned: Promise<Plan> | undefined

  constructor(ctx: HttpContext) {
    this.ctx = ctx
    const binding = ctx.route && bindings.get(ctx.route)
    if (binding) this.parts = binding.parts
  }

  async open(): Promise<HttpParts> {
    const binding = await this.ctx.containerResolver.make(HttpBinding)
    if (this.ctx.route) bindings.set(this.ctx.route, binding)
    return (this.parts ??= binding.parts)
  }

  /** Calls `tenants.resolve` once. An empty result is not cached, because auth may run later. */
  resolve(): Promise<unknown> {
    return (this.#resolved ??= this.#resolve())
  }

  async requireTenant(): Promise<AnyTenant> {
    return this.tenant ?? this.#keepTenant(await this.#askTenant())
  }

  async requirePlan(): Promise<Plan> {
    const tenant = this.tenant ?? this.#keepTenant(await this.#askTenant())
    return (this.plan ??= await (this.#planned ??= this.parts.resolver.planForRequest(tenant)))
  }

  /** Finds what these quotas need: the tenant and its plan, and their subjects. */
  identify(amounts: RequestedAmount[]): Promise<unknown> | undefined {
    const needsPlan = !this.plan && amounts.some(({ quota }) => !quota.shared)
    const planned = needsPlan ? this.requirePlan() : undefined
    return amounts.some(
      ({ quota }) => neededSubjects(quota, this.parts.settings.subjects).length > 0
    )
      ? this.#findSubjects(amounts, planned)
      : planned
  }

  #askTenant(): unknown {
    const own = (this.ctx.request as { tenant?: unknown }).tenant
    const isAppDefined = typeof own === 'function' && own !== builtIn.tenant
    return isAppDefined ? own.call(this.ctx.request) : this.resolve()
  }

  #keepTenant(tenant: unknown): AnyTenant {
    if (!tenant) throw new MissingTenantException()
    return (this.tenant = tenant as AnyTenant)
  }

  async #findSubjects(
    amounts: RequestedAmount[],
    planned: Promise<Plan> | undefined
  ): Promise<void> {
    await planned
    for (const name of amounts.flatMap(({ quota }) =>
      neededSubjects(quota, this.parts.settings.subjects)
    )) {
      if ((this.subjects?.[name] ?? null) !== null) continue
      const find = this.parts.settings.subjects.get(name)
      this.subjects ??= {}
      this.subjects[name] = find ? await find(this.ctx) : this.ctx.request.ip()
    }
  }

  async #resolve(): Promise<unknown> {
    const { resolveTenant } = (this.parts ?? (await this.open())).settings
    if (!resolveTenant) {
      throw invalidConfig('tenants.resolve', 'add a function that gives the tenant of a request')
    }
    const tenant = await resolveTenant(this.ctx)
    if (!tenant) this.#resolved = undefined
    return tenant ?? null
  }
}
