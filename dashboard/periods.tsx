import type { VNode } from 'preact'
import type { PeriodPage } from '../src/admin/period_operator.js'
import type { Period } from '../src/ledger/periods.js'
import type { Account, Described } from './account.js'
import { tenantPath, toQuery, useResource, type Json } from './api.js'
import { DownloadLink } from './download.js'
import { count, periodText } from './format.js'
import { linkTo } from './navigation.js'
import { PageButtons } from './paging.js'
import { Badge, Empty, Loaded, Panel, Table } from './parts.js'

/** A period's figures by their headings. The export has no limit where none holds for the whole period. */
export function figuresOf(period: Json<Period>): [string, string][] {
  const { usage, included, credits, overage, limit, peak } = period
  return [
    ['Usage', count(usage)],
    ['Included', count(included)],
    ['Credits', count(credits)],
    ['Overage', count(overage)],
    ['Limit', limit === null ? 'None' : count(limit)],
    ['Peak', peak === undefined ? '' : count(peak)],
  ]
}

export function Periods(props: {
  account: Account
  quota: Described
  page: number
  onPage: (page: number) => void
  children: VNode
}): VNode {
  const { account, quota, page, onPage } = props
  const { id } = account.tenant
  const fields = { quota: quota.name, page: String(page), perPage: '6' }
  const periods = useResource<PeriodPage>(tenantPath(id, '/quotas/periods', fields))
  const meta = periods.value?.meta
  const tools = (
    <div class="actions">
      {props.children}
      <PageButtons
        page={page}
        pages={meta?.total ? Math.ceil(meta.total / meta.perPage) : undefined}
        hasMore={!!meta && page * meta.perPage < meta.total}
        onPage={onPage}
      />
      <DownloadLink path={`/export${toQuery({ tenant: id, quota: quota.name })}`}>
        Download ended periods
      </DownloadLink>
    </div>
  )
  const shown = (period: Json<Period>): [string, string][] =>
    figuresOf(period).filter(([name]) => name !== 'Peak' || quota.mode === 'snapshot')

  return (
    <Panel title="Periods" tools={tools}>
      <Loaded from={periods}>
        {({ data }) =>
          data.length === 0 ? (
            <Empty>
              The ledger has no {page > 1 && 'older '}periods of {quota.label}.
            </Empty>
          ) : (
            <Table heads={['Period', ...shown(data[0]).map(([name]) => name)]} figures>
              {data.map((period) => (
                <tr key={period.start}>
                  <th scope="row">
                    <a href={linkTo('tenant', { id, quota: quota.name, period: period.start })}>
                      {periodText(period)}
                    </a>{' '}
                    {period.running && <Badge>Running</Badge>}
                  </th>
                  {shown(period).map(([name, figure]) => (
                    <td key={name} data-label={name}>
                      {figure}
                    </td>
                  ))}
                </tr>
              ))}
            </Table>
          )
        }
      </Loaded>
    </Panel>
  )
}
