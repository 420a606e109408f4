import { FeatureUnavailableException } from '../src/core/exceptions.js'
import type { FeatureName } from '../src/core/types.js'
import { gate } from '../src/http/gate.js'
import { named, type Middleware } from '../src/http/route_quotas.js'

/**
 * Answers 403 unless the tenant's plan lists the feature.
 *
 * @example
 * router.get('/sso', sso).use(requireFeature('sso'))
 */
export function requireFeature(feature: FeatureName): Middleware {
  const middleware = gate(async (requestQuotas) => {
    const plan = await requestQuotas.requirePlan()
    if (!requestQuotas.parts.plans.hasFeature(plan, feature))
      throw new FeatureUnavailableException(feature)
  })
  return named('requireFeature', middleware, { features: [feature] })
}
