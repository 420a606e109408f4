import type { VNode } from 'preact'
import type { NearMatch, SubjectReport } from '../src/admin/replies.js'
import { isInUse } from '../src/core/in_use.js'
import { nameOf } from './account.js'
import { toQuery, useData, write, type Fields, type Meter, type PlanTable } from './api.js'
import type { Ask, Question } from './confirm.js'
import { MeterCard } from './meter_card.js'
import { go, linkTo, submitted } from './navigation.js'
import { Empty, Loaded, Notice, Title } from './parts.js'

function toUnblock(who: Fields, { quota, label }: Meter): Question {
  return {
    title: `Unblock ${who.subject}`,
    text: `Its usage of ${label} goes to 0 and any block is lifted. No one else's changes.`,
    verb: 'Unblock',
    async act() {
      const { data } = await write<{ data: SubjectReport }>('POST', '/subjects/reset', {
        ...who,
        quota,
      })
      if (!data.counted) return `Nothing was counted under ${data.subject} on ${label}.`
      return `${data.subject} is unblocked on ${label}.`
    },
  }
}

function Matches({ matches = [] }: { matches?: NearMatch[] }): VNode | null {
  if (matches.length === 0) return null
  return (
    <Notice tone="warn">
      Usage is counted under{' '}
      {matches.map(({ per, subject, tenant }, index) => (
        <span key={index}>
          {index > 0 && ', '}
          <a href={linkTo('subject', { per, subject, tenant: tenant?.id })}>
            {per} <bdi>{subject}</bdi>
            {tenant && (
              <>
                {' '}
                of <bdi>{nameOf(tenant)}</bdi>
              </>
            )}
          </a>
        </span>
      ))}
      .
    </Notice>
  )
}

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
        <form class="panel lookup" onSubmit={(event) => go(linkTo('subject', submitted(event)))}>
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
          {(found) => (
            <>
              {!found.counted && (
                <Notice tone="plain">
                  Nothing is counted under {found.per} “<bdi>{found.subject}</bdi>”
                  {found.tenant ? ` for ${nameOf(found.tenant)}` : ' outside a tenant'}.
                </Notice>
              )}
              <Matches matches={found.matches} />
              <div class="cards">
                {found.meters.map((meter) => (
                  <MeterCard key={meter.quota} meter={meter} table={table}>
                    {isInUse(meter) && (
                      <button onClick={() => ask(toUnblock(who, meter))}>Unblock</button>
                    )}
                  </MeterCard>
                ))}
              </div>
            </>
          )}
        </Loaded>
      )}
      <Matches matches={report.matches} />
    </>
  )
}
