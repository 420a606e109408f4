import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { Change } from '../src/ledger/changes.js'
import { labelOf, type Account } from './account.js'
import { tenantPath, useData, type Fields, type Json } from './api.js'
import { absolute, count, limitText, signed } from './format.js'
import type { OpenGrant } from './grants.js'
import { PageButtons } from './paging.js'
import { Badge, Empty, Loaded, Panel, Table, Time } from './parts.js'

const PER_PAGE = 20
const VERBS = {
  set: 'Set',
  reset: 'Reset',
  grant: 'Granted',
  revoke: 'Revoked',
  refund: 'Refunded',
  override: 'Overrode',
  removeOverride: 'Ended the override of',
}

/** `grants` are the open ones, once they are known. */
type Props = { account: Account; grants: OpenGrant[] | undefined }

function describeAmount({ action, amount, value, grantId, limit }: Json<Change>): string {
  if (action === 'removeOverride') return 'Usual limit'
  if (action === 'override') return `Limit: ${limitText(limit)}`
  if (value !== undefined) return `From ${count(value - amount)} to ${count(value)}`
  return `${signed(amount)} ${grantId ? 'credits' : 'used'}`
}

function GrantState({ change, grants }: { change: Json<Change>; grants: OpenGrant[] }): VNode {
  const open = grants.find(({ quota, id }) => quota === change.quota && id === change.grantId)
  return open ? (
    <Badge tone="good">{count(open.remaining)} left</Badge>
  ) : (
    <Badge>No longer open</Badge>
  )
}

function Row({ change, account, grants }: Props & { change: Json<Change> }): VNode {
  const { action, quota, subject, actor, at, expiresAt, reason, grantId } = change
  return (
    <tr>
      <th scope="row">
        {VERBS[action]} {labelOf(account.table, quota)}
        {subject && (
          <small>
            for <bdi>{subject}</bdi>
          </small>
        )}
        {grantId && (
          <small>
            Grant <bdi>{grantId}</bdi>
          </small>
        )}
      </th>
      <td data-label="Amount">
        <span>
          {describeAmount(change)}{' '}
          {action === 'grant' && grants && <GrantState change={change} grants={grants} />}
          {reason && <small>{reason}</small>}
          {expiresAt && <small>until {absolute(expiresAt)}</small>}
        </span>
      </td>
      <td data-label="By">{actor ?? <span class="muted">The app</span>}</td>
      <td data-label="When">
        <Time at={at} full />
      </td>
    </tr>
  )
}

/** With `within`, only those of one quota in a period. */
export function Changes({ within, ...props }: Props & { within?: Fields }): VNode {
  const [page, setPage] = useState(1)
  const fields = { ...within, page: String(page), perPage: String(PER_PAGE) }
  const changes = useData<Change[]>(tenantPath(props.account.tenant.id, '/quotas/changes', fields))
  const pager = (
    <PageButtons page={page} hasMore={changes.value?.length === PER_PAGE} onPage={setPage} />
  )
  return (
    <Panel title={within ? 'Changes made in this period' : 'Changes'} tools={pager}>
      <Loaded from={changes}>
        {(all) =>
          all.length === 0 ? (
            <Empty>{page > 1 ? 'There are no older ones.' : 'None is on record.'}</Empty>
          ) : (
            <Table heads={['Change', 'Amount', 'By', 'When']}>
              {all.map((one) => (
                <Row change={one} {...props} />
              ))}
            </Table>
          )
        }
      </Loaded>
    </Panel>
  )
}
