import type { VNode } from 'preact'
import type { PeriodReport } from '../src/admin/period_operator.js'
import { described, labelOf, type Account } from './account.js'
import { tenantPath, useData, type Json } from './api.js'
import { Changes } from './changes.js'
import { absolute, count, limitText, periodText, signed } from './format.js'
import { useGrants } from './grants.js'
import { linkTo } from './navigation.js'
import { Badge, Facts, Loaded, Panel, Table } from './parts.js'
import { PeriodUsage } from './period_usage.js'
import { figuresOf } from './periods.js'

type Props = { account: Account; period: Json<PeriodReport> }

function Summary({ account, period }: Props): VNode {
  const { quota, running, openingOverride: override } = period
  const pool = described(account.table, quota)?.drawsOn
  return (
    <Panel
      title={`${labelOf(account.table, quota)}, ${periodText(period)}`}
      tools={running && <Badge>Running</Badge>}
    >
      <div class="summary">
        <Facts facts={figuresOf(period)} />
        {period.credits > 0 && (
          <p class="muted">
            Credits count grants and rolled-over allowance
            {pool && `, and what the pool paid for (${labelOf(account.table, pool)})`}.
          </p>
        )}
        {override && (
          <p class="muted">
            It began under an override, set on {absolute(override.at)} by{' '}
            {override.actor ?? 'the app'}. Its limit: {limitText(override.limit)}.
            {override.reason && ` Its reason: ${override.reason}`}
          </p>
        )}
      </div>
    </Panel>
  )
}

function DrawnBy({ account, period }: Props): VNode {
  const { tenant, table } = account
  return (
    <Panel title="What drew on this pool">
      <Table
        heads={['Quota, in its own units', 'Usage', 'Paid by the pool or its own credits']}
        figures
      >
        {period.drawnBy.map(({ quota, usage, credits }) => (
          <tr key={quota}>
            <th scope="row">
              <a href={linkTo('tenant', { id: tenant.id, quota })}>{labelOf(table, quota)}</a>
            </th>
            <td data-label="Usage">{count(usage)}</td>
            <td data-label="Credits">{count(credits)}</td>
          </tr>
        ))}
      </Table>
    </Panel>
  )
}

/** Here a refund or late usage shows, if it came after the period was exported. */
function ExportRows({ period }: Pick<Props, 'period'>): VNode {
  const heads = ['Usage', 'Included', 'Credits', 'Overage']
  return (
    <Panel title="Exported so far">
      <Table heads={['Row', ...heads]} figures>
        {period.rows.map(({ id, revision, closedAt, usage, included, credits, overage }) => (
          <tr key={id}>
            <th scope="row">
              {revision === 0 ? 'Closed' : 'Corrected'} on {absolute(closedAt)}
              <small>{id}</small>
            </th>
            {[usage, included, credits, overage].map((figure, index) => (
              <td data-label={heads[index]}>{revision === 0 ? count(figure) : signed(figure)}</td>
            ))}
          </tr>
        ))}
      </Table>
    </Panel>
  )
}

/** One period of one quota: the one that holds `at`. */
export function PeriodView({
  account,
  quota,
  at,
}: {
  account: Account
  quota: string
  at: string
}): VNode {
  const loaded = useData<PeriodReport>(
    tenantPath(account.tenant.id, '/quotas/period', { quota, at })
  )
  const grants = useGrants(account)
  return (
    <Loaded from={loaded}>
      {(period) => (
        <>
          <Summary account={account} period={period} />
          {period.drawnBy.length > 0 && <DrawnBy account={account} period={period} />}
          <Changes
            account={account}
            grants={grants.value}
            within={{ quota, from: period.start, to: period.end }}
          />
          {period.rows.length > 0 && <ExportRows period={period} />}
          <PeriodUsage account={account} period={period} />
        </>
      )}
    </Loaded>
  )
}
