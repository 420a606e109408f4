import type { VNode } from 'preact'
import type { SubjectReport } from '../src/admin/replies.js'
import { toQuery, useData, type Fields, type PlanTable } from './api.js'
import type { Ask } from './confirm.js'
import { MeterCard } from './meter_card.js'
import { linkTo, submitted } from './navigation.js'
import { Empty, Loaded, Title } from './parts.js'
import { toUnblock } from './questions.js'

export function SubjectView(props: { fields: Fields; table: PlanTable; ask: Ask }): VNode {
  const { table, ask } = props
  const { per, subject, tenant } = props.fields
  const who = { per, subject, tenant }
  const report = useData<SubjectReport>(subject ? `/subjects${toQuery(who)}` : null)
  const kinds = [...new Set(table.quotas.map((quota) => quota.per))].filter(
    (kind) => kind !== 'tenant' && kind !== 'global'
  )

  return (
    <>
      <Title text="Look up a user, key or address" />
      {kinds.length === 0 ? (
        <Empty>No quota counts per user, key or address.</Empty>
      ) : (
        <form
          class="panel lookup"
          onSubmit={(event) => (location.hash = linkTo('subject', submitted(event)))}
        >
          <label>
            Kind
            <select name="per">
              {kinds.map((kind) => (
                <option key={kind} selected={kind === per}>
                  {kind}
                </option>
              ))}
            </select>
          </label>
          <label>
            Id or address
            <input name="subject" defaultValue={subject} autocapitalize="off" required />
          </label>
          <label>
            Within tenant (if any)
            <input name="tenant" defaultValue={tenant} autocapitalize="off" />
          </label>
          <button class="primary">Look up</button>
        </form>
      )}
      {subject && (
        <Loaded from={report}>
          {({ meters }) => (
            <div class="cards">
              {meters.map((meter) => (
                <MeterCard key={meter.quota} meter={meter} table={table}>
                  <button onClick={() => ask(toUnblock(who, meter.quota))}>Unblock</button>
                </MeterCard>
              ))}
            </div>
          )}
        </Loaded>
      )}
    </>
  )
}
