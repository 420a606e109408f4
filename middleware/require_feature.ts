import { FeatureUnavailableException } from '../src/exceptions.js'
import { gate } from '../src/http/gate.js'
import { named, type Middleware } from '../src/http/route_quotas.js'
import type { FeatureName } from '../src/types.js'

/** Answers 403 unless the tenant's plan lists the feature. */
export function requireFeature(feature: FeatureName): Middleware {
  const middleware = gate(async (account) => {
    const plan = await account.requirePlan()
    if (!account.engine.plans.hasFeature(plan, feature))
      throw new FeatureUnavailableException(feature)
  })
  return named('requireFeature', middleware, { features: [feature] })
}
