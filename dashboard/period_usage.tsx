import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { PeriodReport } from '../src/admin/period_operator.js'
import type { HistoryPoint } from '../src/core/types.js'
import { DAY } from '../src/core/windows/duration.js'
import { described, type Account } from './account.js'
import { tenantPath, useData, type Json } from './api.js'
import { DownloadLink } from './download.js'
import { count, inZone } from './format.js'
import { Empty, Loaded, Notice, Panel } from './parts.js'
import { Steps, total } from './steps.js'

/** A period's days, or the hours of one of them. A whole period by hour would be slow to group. */
export function PeriodUsage({
  account,
  period,
}: {
  account: Account
  period: Json<PeriodReport>
}): VNode {
  const { quota, usage } = period
  const [start, end] = [period.start, period.end].map(Date.parse)
  const [day, setDay] = useState<number | undefined>(undefined)
  const [groupBy, setGroupBy] = useState('')
  const dimensions = described(account.table, quota)?.dimensions ?? []

  const step = day === undefined && end - start > DAY ? 'day' : 'hour'
  const range = day === undefined ? [start, end] : [Math.max(start, day), Math.min(end, day + DAY)]
  const [from, to] = range.map((time) => new Date(time).toISOString())
  const path = (rest: string): string =>
    tenantPath(account.tenant.id, rest, { quota, step, from, to, groupBy })
  const history = useData<HistoryPoint[]>(path('/quotas/history'))

  const tools = (
    <div class="actions">
      {day !== undefined && <button onClick={() => setDay(undefined)}>All days</button>}
      {dimensions.length > 0 && (
        <select
          aria-label="Breakdown"
          value={groupBy}
          onChange={(event) => setGroupBy(event.currentTarget.value)}
        >
          <option value="">No breakdown</option>
          {dimensions.map((name) => (
            <option key={name} value={name}>
              By {name}
            </option>
          ))}
        </select>
      )}
      <DownloadLink path={path('/quotas/history/export')}>Download CSV</DownloadLink>
    </div>
  )
  const title =
    day === undefined ? `Usage by ${step}` : `Usage on ${inZone(day, { dateStyle: 'medium' })}`
  return (
    <Panel title={title} tools={tools}>
      <Loaded from={history}>
        {(points) => (
          <>
            {/* In a running period, a flush can come between the two requests. */}
            {!period.running && day === undefined && total(points) !== usage && (
              <Notice tone="plain">
                History has {count(total(points))}, and the bill has {count(usage)}. History counts
                whole hours, keeps a correction in the hour in which it was made, and may have been
                pruned.
              </Notice>
            )}
            {points.length === 0 ? (
              <Empty>The ledger has no usage in this time.</Empty>
            ) : (
              <Steps points={points} step={step} onOpen={step === 'day' ? setDay : undefined} />
            )}
          </>
        )}
      </Loaded>
    </Panel>
  )
}
