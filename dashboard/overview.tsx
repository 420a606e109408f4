import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { Overview, UsagePage } from '../src/admin/replies.js'
import { apiUrl, useData, useResource, type Json, type PlanTable } from './api.js'
import { HealthBadges, HealthNotices } from './health.js'
import { MeterCard } from './meter_card.js'
import { Bar, Empty, Loaded, Panel, TenantLink, Title } from './parts.js'
import { Refusals } from './refusals.js'

function UsageTable({ rows }: { rows: Json<UsagePage>['data'] }): VNode {
  if (rows.length === 0) return <Empty>No tenant has used 1% of a limit lately.</Empty>
  return (
    <table class="stacks">
      <thead>
        <tr>
          <th>Tenant</th>
          <th>Plan</th>
          <th>Quota</th>
          <th class="wide">Usage</th>
        </tr>
      </thead>
      <tbody>
        {rows.map(({ tenant, plan, meter }) => (
          <tr key={`${tenant.id} ${meter.quota}`}>
            <th scope="row">
              <TenantLink tenant={tenant} />
            </th>
            <td data-label="Plan">{plan}</td>
            <td data-label="Quota">{meter.quota}</td>
            <td>
              <Bar meter={meter} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  )
}

function Nearest({ first }: { first: Json<UsagePage> }): VNode {
  const [page, setPage] = useState(1)
  const later = useResource<UsagePage>(page > 1 ? `/tenants?page=${page}` : null)
  const pages = Math.max(page, Math.ceil(first.meta.total / first.meta.perPage))
  const pager = (
    <div class="actions">
      <span class="muted" aria-live="polite">
        {page} of {pages}
      </span>
      <button aria-disabled={page === 1} onClick={() => setPage(Math.max(1, page - 1))}>
        Previous
      </button>
      <button aria-disabled={page === pages} onClick={() => setPage(Math.min(pages, page + 1))}>
        Next
      </button>
    </div>
  )
  return (
    <Panel title="Nearest their limits" tools={pages > 1 && pager}>
      <Loaded from={page > 1 ? later : { value: first }}>
        {({ data }) => <UsageTable rows={data} />}
      </Loaded>
    </Panel>
  )
}

export function OverviewView({ table }: { table: PlanTable }): VNode {
  const overview = useData<Overview>('/overview')
  const health = overview.value?.health
  return (
    <>
      <Title text="Overview">
        {health && <HealthBadges health={health} />}
        {health?.ledger.state === 'up' && (
          <a class="button end" href={apiUrl('/export')}>
            Export CSV
          </a>
        )}
      </Title>
      {health && <HealthNotices health={health} />}
      <Loaded from={overview}>
        {({ refused, nearest, global }) =>
          health?.store.state === 'up' && (
            <>
              <Panel title="Being refused">
                {refused.length > 0 ? (
                  <Refusals rows={refused} table={table} />
                ) : (
                  <Empty>No one has been refused in the last 24 hours.</Empty>
                )}
              </Panel>
              <Nearest first={nearest} />
              <div class="cards">
                {global.map((meter) => (
                  <MeterCard key={meter.quota} meter={meter} table={table} />
                ))}
              </div>
            </>
          )
        }
      </Loaded>
    </>
  )
}
