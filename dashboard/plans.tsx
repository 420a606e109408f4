import type { VNode } from 'preact'
import type { Described } from './account.js'
import type { PlanTable } from './api.js'
import { Badge, Title } from './parts.js'

function scopeOf({ per }: Described): string {
  if (per === 'tenant') return ''
  return per === 'global'
    ? 'for all tenants together'
    : `for each ${per === 'ip' ? 'address' : per}`
}

export function PlansView({ table: { plans, quotas, defaultPlan } }: { table: PlanTable }): VNode {
  return (
    <>
      <Title text="Plans" />
      <div class="panel scrolls" tabIndex={0} role="region" aria-label="Plans compared">
        <table class="plans stacks">
          <thead>
            <tr>
              <th>Quota or feature</th>
              {plans.map(({ name }) => (
                <th key={name}>
                  {name} {name === defaultPlan && <Badge>default</Badge>}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {quotas.map((quota) => (
              <tr key={quota.name}>
                <th scope="row">
                  {quota.label}
                  <small>{scopeOf(quota)}</small>
                </th>
                {plans.map(({ name, limits }) => (
                  <td key={name} data-label={name}>
                    {limits[quota.name].text}
                  </td>
                ))}
              </tr>
            ))}
            {[...new Set(plans.flatMap(({ features }) => features))].map((feature) => (
              <tr key={feature}>
                <th scope="row">
                  {feature}
                  <small>feature</small>
                </th>
                {plans.map(({ name, features }) => (
                  <td key={name} data-label={name}>
                    {features.includes(feature) ? 'Yes' : <span class="muted">No</span>}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </>
  )
}
