import type { AnyTenant, PlanDefinition, QuotaDefinition, TenantId } from '../core/types.js'
import type { QuotasConfig } from './types.js'

/** Distinguishes this package's config from an app's own `config/multitenancy.ts`. */
export const definedConfigs = new WeakSet<object>()

/**
 * Types the config, and infers its names. It is checked when the app boots.
 *
 * @example
 * defineConfig({
 *   plans: { defaultPlan: 'free', definitions: { free: { limits: { apiCalls: 1000 } } } },
 * })
 */
export function defineConfig<
  T extends { id: TenantId } = AnyTenant,
  const Plans extends Record<string, PlanDefinition> = Record<string, PlanDefinition>,
  const Quotas extends Record<string, QuotaDefinition> = {},
  Subject extends string = never,
>(config: QuotasConfig<T, Plans, Quotas, Subject>): QuotasConfig<T, Plans, Quotas, Subject> {
  definedConfigs.add(Object(config))
  return config
}
