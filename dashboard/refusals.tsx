import type { VNode } from 'preact'
import type { PlanTable, Refusal } from './api.js'
import { count as amount, plural } from './format.js'
import { linkTo } from './navigation.js'
import { Badge, TenantLink, Time } from './parts.js'

function Outlook({ meter }: Pick<Refusal, 'meter'>): VNode {
  if (!meter) return <span class="muted">Unknown</span>
  if (meter.state === 'ok' || meter.state === 'spent')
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
  const { rows, table, own } = props
  return (
    <table class="stacks">
      <thead>
        <tr>
          {!own && <th>Tenant</th>}
          <th>Limit</th>
          <th>Since</th>
          <th>Refused</th>
          <th>Frees</th>
        </tr>
      </thead>
      <tbody>
        {rows.map(({ tenant, quota, subject, since, last, count, meter }) => {
          const per = table.quotas.find(({ name }) => name === quota)?.per
          return (
            <tr key={`${tenant?.id} ${quota}`}>
              {!own && (
                <th scope="row">
                  {tenant ? <TenantLink tenant={tenant} /> : <span class="muted">No tenant</span>}
                </th>
              )}
              <td data-label="Limit">
                <span>
                  {quota}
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
      </tbody>
    </table>
  )
}
