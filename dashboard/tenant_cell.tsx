import type { VNode } from 'preact'
import type { TenantLabel } from '../src/admin/replies.js'
import { TenantLink } from './parts.js'

/** With the id too, since two tenants can have one name. */
export function TenantCell({ tenant }: { tenant: TenantLabel | null }): VNode {
  return (
    <th scope="row" class="name">
      {tenant ? <TenantLink tenant={tenant} /> : <span class="muted">No tenant</span>}
      {tenant?.name && (
        <small>
          <bdi>{tenant.id}</bdi>
        </small>
      )}
    </th>
  )
}
