import type { VNode } from 'preact'
import type { DeliveryPage, Resolution } from '../src/admin/replies.js'
import { labelOf } from './account.js'
import { toQuery, useResource, write, type Fields, type Json, type PlanTable } from './api.js'
import type { Ask, Question } from './confirm.js'
import { absolute, count, plural } from './format.js'
import { ListPager, PAST_THE_END } from './list_pager.js'
import { linkTo } from './navigation.js'
import { Badge, Empty, Loaded, Panel, Table, Time, Title } from './parts.js'
import { TenantCell } from './tenant_cell.js'

type Delivery = Json<DeliveryPage>['data'][number]
type Props = { table: PlanTable; ask: Ask }

const CAUSES = {
  late: {
    name: 'Too late: not billed',
    retry: 'Its own invoice has closed, so it goes on the open one.',
  },
  refused: {
    name: 'Refused: not billed',
    retry: 'Fix the reason first, or it is set aside again.',
  },
  unknown: {
    name: 'May have been billed',
    retry: 'Retry it only if you have found that it is not there, or it is billed twice.',
  },
}

function toResolve(action: 'retry' | 'dismiss', delivery: Delivery, label: string): Question {
  const { id, tenantId, tenantName, usage, destination, cause } = delivery
  const what = `${count(usage)} ${label} of ${tenantName ?? tenantId}`
  const isRetry = action === 'retry'
  const verb = isRetry ? 'Retry' : 'Dismiss'
  return {
    title: `${verb} ${what}`,
    text: isRetry
      ? `The next run sends it to ${destination}. ${CAUSES[cause].retry}`
      : `It is never sent to ${destination} again. This cannot be undone.`,
    verb,
    destructive: !isRetry || cause === 'unknown',
    async act() {
      const { data } = await write<{ data: Resolution }>('POST', `/deliveries/${action}`, {
        ids: [id],
      })
      if (data.applied.length === 0) return `Nothing changed: ${what} was dealt with already.`
      return isRetry ? `The next run sends ${what}.` : `Dismissed ${what}.`
    },
  }
}

function Row({ delivery, table, ask }: Props & { delivery: Delivery }): VNode {
  const { tenantId, tenantName, customer, usage, overage, timestamp, cause, actor } = delivery
  const label = labelOf(table, delivery.quota)
  return (
    <tr>
      <TenantCell tenant={{ id: tenantId, name: tenantName }} />
      <td data-label="Usage" class="name">
        <span>
          {count(usage)} {label}
          <small>{count(overage)} of it overage</small>
          <small>dated {absolute(timestamp)}</small>
          <small>
            to {delivery.destination}
            {customer && (
              <>
                {' '}
                as <bdi>{customer}</bdi>
              </>
            )}
          </small>
        </span>
      </td>
      <td data-label="Why" class="name">
        <span>
          <Badge tone={cause === 'unknown' ? 'bad' : 'warn'}>{CAUSES[cause].name}</Badge>
          <small>
            <bdi>{delivery.reason}</bdi> · <Time at={delivery.failedAt} />
          </small>
        </span>
      </td>
      <td>
        {delivery.state === 'dismissed' ? (
          <span class="muted">Dismissed by {actor}</span>
        ) : (
          <div class="actions">
            <button onClick={() => ask(toResolve('retry', delivery, label))}>Retry</button>
            <button onClick={() => ask(toResolve('dismiss', delivery, label))}>Dismiss</button>
          </div>
        )}
      </td>
    </tr>
  )
}

export function DeliveriesView({ fields, table, ask }: Props & { fields: Fields }): VNode {
  const { page, state } = fields
  const list = useResource<DeliveryPage>(`/deliveries${toQuery({ page, state })}`, true)
  const isDismissed = state === 'dismissed'
  return (
    <>
      <Title text="Deliveries for billing">
        <a
          class="button end"
          href={linkTo('deliveries', isDismissed ? {} : { state: 'dismissed' })}
        >
          {isDismissed ? 'Show those set aside' : 'Show those dismissed'}
        </a>
      </Title>
      <Loaded from={list}>
        {({ data, meta }) => (
          <Panel
            title={`${plural(meta.total, 'change')} ${isDismissed ? 'dismissed' : 'set aside'}`}
            tools={<ListPager meta={meta} />}
          >
            {data.length === 0 ? (
              <Empty>{meta.total > 0 ? PAST_THE_END : 'There is nothing here.'}</Empty>
            ) : (
              <Table heads={['Tenant', 'Usage', 'Why', '']}>
                {data.map((one) => (
                  <Row key={one.id} delivery={one} table={table} ask={ask} />
                ))}
              </Table>
            )}
          </Panel>
        )}
      </Loaded>
    </>
  )
}
