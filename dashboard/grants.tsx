import type { VNode } from 'preact'
import type { CreditResult } from '../src/admin/operator.js'
import type { Grant } from '../src/core/types.js'
import { labelOf, nameOf, type Account } from './account.js'
import { tenantPath, useData, write, type Json, type Resource } from './api.js'
import type { Question } from './confirm.js'
import { absolute, count } from './format.js'
import { usePages } from './paging.js'
import { Empty, Loaded, Panel, Table, Time } from './parts.js'

export type OpenGrant = Json<Grant & { quota: string }>

export function useGrants({ tenant }: Account): Resource<OpenGrant[]> {
  return useData<(Grant & { quota: string })[]>(tenantPath(tenant.id, '/quotas/grants'))
}

function isRollover({ id, expiresAt }: OpenGrant): boolean {
  return id === `rollover:${expiresAt}`
}

function toRevoke({ tenant, table }: Account, grant: OpenGrant): Question {
  const { quota, id, amount, expiresAt } = grant
  return {
    title: `Revoke the grant ${id}`,
    text:
      `It gave ${nameOf(tenant)} ${count(amount)} credits for ${labelOf(table, quota)}, ` +
      `${expiresAt ? `until ${absolute(expiresAt)}` : 'with no expiry'}. ` +
      'What is left of them is lost, and what was spent stays spent.',
    verb: 'Revoke',
    destructive: true,
    async act() {
      const path = tenantPath(tenant.id, '/quotas/revoke')
      const { meta } = await write<CreditResult>('POST', path, { quota, id })
      return `${nameOf(tenant)}: the grant ${id} ${meta.applied ? 'is revoked' : 'had nothing left to revoke'}.`
    },
  }
}

function Row({ account, grant }: { account: Account; grant: OpenGrant }): VNode {
  const { quota, id, amount, remaining, expiresAt } = grant
  return (
    <tr>
      <th scope="row">
        {labelOf(account.table, quota)}
        <small>
          {isRollover(grant) ? (
            'Rolled-over allowance'
          ) : (
            <>
              Grant <bdi>{id}</bdi>
            </>
          )}
        </small>
      </th>
      <td data-label="Left">
        {count(remaining)} of {count(amount)}
      </td>
      <td data-label="Expires">{expiresAt ? <Time at={expiresAt} full /> : 'Never'}</td>
      <td class="tool">
        {!isRollover(grant) && (
          <button onClick={() => account.ask(toRevoke(account, grant))}>Revoke</button>
        )}
      </td>
    </tr>
  )
}

export function Grants({
  account,
  grants,
}: {
  account: Account
  grants: Resource<OpenGrant[]>
}): VNode {
  const { rows, pager } = usePages(grants.value)
  return (
    <Panel title="Open credits" tools={pager}>
      <Loaded from={grants}>
        {() =>
          rows.length === 0 ? (
            <Empty>No grant or rolled-over allowance is open.</Empty>
          ) : (
            <Table heads={['In the order of spending', 'Left', 'Expires', '']}>
              {/* The key keeps a button with its own grant when the list refreshes. */}
              {rows.map((grant) => (
                <Row key={`${grant.quota} ${grant.id}`} account={account} grant={grant} />
              ))}
            </Table>
          )
        }
      </Loaded>
    </Panel>
  )
}
