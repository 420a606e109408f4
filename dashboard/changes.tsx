import type { VNode } from 'preact'
import type { TenantLabel } from '../src/admin/replies.js'
import type { Change } from '../src/ledger/changes.js'
import { tenantPath, useData, type Json } from './api.js'
import type { Ask } from './confirm.js'
import { count } from './format.js'
import { Empty, Loaded, Panel, Time } from './parts.js'
import { toRevoke } from './questions.js'

const VERBS = {
  set: 'Set',
  reset: 'Reset',
  grant: 'Granted',
  revoke: 'Revoked',
  refund: 'Refunded',
  override: 'Overrode',
  removeOverride: 'Ended the override of',
}

function isRevocable(
  { action, quota, grantId, expiresAt }: Json<Change>,
  all: Json<Change>[]
): boolean {
  if (action !== 'grant' || (expiresAt && Date.parse(expiresAt) <= Date.now())) return false
  return !all.some(
    (one) => one.action === 'revoke' && one.quota === quota && one.grantId === grantId
  )
}

function describeAmount({ action, amount, grantId, limit }: Json<Change>): string {
  if (action === 'removeOverride') return 'usual limit'
  if (action !== 'override')
    return `${amount > 0 ? '+' : ''}${count(amount)} ${grantId ? 'credits' : 'used'}`
  const most =
    limit && typeof limit === 'object' ? ('rate' in limit ? limit.rate : limit.limit) : limit
  return typeof most === 'number' ? `limit ${count(most)}` : 'no limit'
}

function Row({ change, onRevoke }: { change: Json<Change>; onRevoke?: () => void }): VNode {
  const { action, quota, subject, actor, at, expiresAt, reason } = change
  return (
    <tr>
      <th scope="row">
        {VERBS[action]} {quota}
        {subject && <small>for {subject}</small>}
      </th>
      <td data-label="Amount">
        <span>
          {describeAmount(change)}
          {reason && <small>{reason}</small>}
          {expiresAt && (
            <small>
              expiry <Time at={expiresAt} />
            </small>
          )}
        </span>
      </td>
      <td data-label="By">{actor ?? <span class="muted">The app</span>}</td>
      <td data-label="When">
        <Time at={at} full />
      </td>
      <td class="tool">{onRevoke && <button onClick={onRevoke}>Revoke</button>}</td>
    </tr>
  )
}

export function Changes({ tenant, ask }: { tenant: TenantLabel; ask: Ask }): VNode {
  const changes = useData<Change[]>(tenantPath(tenant.id, '/quotas/changes'))
  const revoke =
    ({ quota, grantId }: Json<Change>) =>
    () =>
      ask(toRevoke(tenant, quota, grantId!))
  return (
    <Panel title="Changes">
      <Loaded from={changes}>
        {(all) =>
          all.length === 0 ? (
            <Empty>No one has set, reset or granted anything.</Empty>
          ) : (
            <table class="stacks">
              <thead>
                <tr>
                  <th>Change</th>
                  <th>Amount</th>
                  <th>By</th>
                  <th>When</th>
                  <td />
                </tr>
              </thead>
              <tbody>
                {all.map((one) => (
                  <Row change={one} onRevoke={isRevocable(one, all) ? revoke(one) : undefined} />
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
    </Panel>
  )
}
