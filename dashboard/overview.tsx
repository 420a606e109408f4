import type { VNode } from 'preact'
import type { Overview } from '../src/admin/replies.js'
import { toQuery, useData, type Fields, type Json, type PlanTable } from './api.js'
import { DownloadLink } from './download.js'
import { count } from './format.js'
import { HealthBadges, HealthNotices } from './health.js'
import { ListPager, PAST_THE_END } from './list_pager.js'
import { MeterCard } from './meter_card.js'
import { Badge, Bar, Empty, Loaded, Notice, Panel, Table, Time, Title } from './parts.js'
import { Refusals } from './refusals.js'
import { TenantCell } from './tenant_cell.js'

type Props = { overview: Json<Overview>; table: PlanTable }

function isWhole({ lists, refusedMeta }: Json<Overview>): boolean {
  return lists === 'read' && !refusedMeta.startedAt
}

function Gaps({ overview: { lists, refusedMeta, health } }: Pick<Props, 'overview'>): VNode {
  return (
    <>
      {refusedMeta.startedAt && (
        <Notice tone="plain">
          <strong>The lists may be incomplete.</strong> They began{' '}
          <Time at={refusedMeta.startedAt} />, in a store that was new, idle or emptied. A tenant
          appears when it next calls.
        </Notice>
      )}
      {lists === 'partial' && (
        <Notice tone="warn">
          <strong>Some rows could not be read,</strong> so they are missing or marked “Unknown”.{' '}
          {health.store.state === 'up' && "The app's log has the cause."}
        </Notice>
      )}
    </>
  )
}

function Refused({ overview, table }: Props): VNode {
  const { refused, refusedMeta: meta } = overview
  const none = isWhole(overview)
    ? 'No one has been refused in the last 24 hours.'
    : 'No refusals are listed.'
  const tools = meta.total > 0 && (
    <>
      <span class="muted total">
        {count(meta.stillRefused)} still refused, of {count(meta.total)} listed
        {meta.isFull && '. The list is full, so others may be missing'}
      </span>
      <ListPager meta={meta} field="refusedPage" />
    </>
  )
  return (
    <Panel title="Being refused" tools={tools}>
      {refused.length > 0 ? (
        <Refusals rows={refused} table={table} />
      ) : (
        <Empty>{meta.total > 0 ? PAST_THE_END : none}</Empty>
      )}
    </Panel>
  )
}

function Nearest({ overview }: Pick<Props, 'overview'>): VNode {
  const { data, meta } = overview.nearest
  const none = isWhole(overview)
    ? 'No tenant has used 1% of a limit lately.'
    : 'No usage is listed.'
  return (
    <Panel title="Nearest their limits" tools={<ListPager meta={meta} />}>
      {data.length === 0 ? (
        <Empty>{meta.total > 0 ? PAST_THE_END : none}</Empty>
      ) : (
        <Table heads={['Tenant', 'Plan', 'Quota', 'Usage']}>
          {data.map(({ tenant, plan, meter }) => (
            <tr key={`${tenant.id} ${meter.quota}`}>
              <TenantCell tenant={tenant} />
              <td data-label="Plan">{plan}</td>
              <td data-label="Quota">{meter.label}</td>
              <td class="wide">
                <Bar meter={meter} />
              </td>
            </tr>
          ))}
        </Table>
      )}
    </Panel>
  )
}

export function OverviewView({ fields, table }: { fields: Fields; table: PlanTable }): VNode {
  const { page, refusedPage } = fields
  const loaded = useData<Overview>(`/overview${toQuery({ page, refusedPage })}`, true)
  // What the last reply said of the store is no longer known to be true.
  const health = loaded.error ? undefined : loaded.value?.health
  return (
    <>
      <Title text="Overview">
        {health && <HealthBadges health={health} />}
        {loaded.error && <Badge tone="warn">Health unknown</Badge>}
        <span class="muted end">{loaded.updated && `Updated at ${loaded.updated}`}</span>
        {table.ledger && <DownloadLink path="/export">Export CSV</DownloadLink>}
      </Title>
      {health && <HealthNotices health={health} table={table} />}
      <Loaded from={loaded}>
        {(overview) =>
          overview.lists !== 'unread' && (
            <>
              <Gaps overview={overview} />
              <Refused overview={overview} table={table} />
              <Nearest overview={overview} />
              <div class="cards">
                {overview.global.map((meter) => (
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
