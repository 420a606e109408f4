import type { VNode } from 'preact'
import { isRefusing } from '../src/admin/share.js'
import { described, labelOf } from './account.js'
import type { PlanTable, Refusal } from './api.js'
import { count as amount, plural } from './format.js'
import { linkTo } from './navigation.js'
import { usePages } from './paging.js'
import { Badge, Table, Time } from './parts.js'
import { TenantCell } from './tenant_cell.js'

function Outlook({ meter }: Pick<Refusal, 'meter'>): VNode {
  if (!meter) return <span class="muted">Unknown</span>
  if (!isRefusing(meter))
    return (
      <span>
        <Badge tone="good">Has room now</Badge>
        {!!meter.remaining && <small>for up to {amount(meter.remaining)}</small>}
      </span>
    )
  if (meter.freesAt) return <Time at={meter.freesAt} full />
  return <>Not by waiting</>
}

/** Shows which limit is refusing calls, since when, and when it will have room again. */
export function Refusals(props: { rows: Refusal[]; table: PlanTable; own?: boolean }): VNode {
  const { table, own } = props
  // A tenant's page has all of its rows, and the overview one page of them.
  const { rows, pager } = usePages(props.rows)
  return (
    <>
      <Table heads={[...(own ? [] : ['Tenant']), 'Limit', 'Since', 'Refused', 'Frees']}>
        {(own ? rows : props.rows).map(({ tenant, quota, subject, since, last, count, meter }) => {
          const per = described(table, quota)?.per
          return (
            <tr key={JSON.stringify([tenant?.id, quota, subject])}>
              {!own && <TenantCell tenant={tenant} />}
              <td data-label="Limit" class="name">
                <span>
                  {labelOf(table, quota)}
                  {subject !== null && (
                    <small>
                      {per}{' '}
                      <a href={linkTo('subject', { per, subject, tenant: tenant?.id })}>
                        <bdi>{subject}</bdi>
                      </a>
                    </small>
                  )}
                </span>
              </td>
              <td data-label="Since">
                <Time at={since} full />
              </td>
              <td data-label="Refused">
                <span>
                  {plural(count, 'call')}
                  <small>
                    last <Time at={last} />
                  </small>
                </span>
              </td>
              <td data-label="Frees">
                <Outlook meter={meter} />
              </td>
            </tr>
          )
        })}
      </Table>
      {own && <footer>{pager}</footer>}
    </>
  )
}
