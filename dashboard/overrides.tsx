import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { RemovalResult } from '../src/admin/override_operator.js'
import type { Override } from '../src/core/types.js'
import { described, labelOf, nameOf, type Account } from './account.js'
import { tenantPath, useData, write, type Json, type PlanTable } from './api.js'
import type { Question } from './confirm.js'
import { limitText } from './format.js'
import { usePages } from './paging.js'
import { Empty, Field, Loaded, Panel, QuotaSelect, Table, Time } from './parts.js'

function OverrideFields({ table }: { table: PlanTable }): VNode {
  const quotas = table.quotas.filter(({ shared }) => !shared)
  const [quota, setQuota] = useState(quotas[0].name)
  const { per } = described(table, quota)!
  return (
    <>
      <label>
        Quota
        <QuotaSelect quotas={quotas} value={quota} onChange={setQuota} />
      </label>
      {per !== 'tenant' && (
        <Field key={per} label={`For one ${per} (optional, or else for each)`} name="subject" />
      )}
      <Field label="Limit (a number, or unlimited)" name="limit" required />
      <Field label="End (optional, at 00:00 UTC)" name="until" type="date" />
      <Field label="Reason (optional)" name="reason" />
    </>
  )
}

function toOverride({ tenant, table }: Account): Question {
  return {
    title: 'Override a limit',
    text:
      `It replaces the limit of ${nameOf(tenant)}, and any earlier override of it. ` +
      "A higher limit takes the running period's overage that now fits off the invoice.",
    verb: 'Override',
    fields: <OverrideFields table={table} />,
    async act(fields) {
      const given = Object.entries(fields).filter(([, value]) => value.trim())
      await write('PUT', tenantPath(tenant.id, '/quotas/overrides'), Object.fromEntries(given))
      return `${nameOf(tenant)}: the limit of ${labelOf(table, fields.quota)} is overridden.`
    },
  }
}

function Row({ account, override }: { account: Account; override: Json<Override> }): VNode {
  const { tenant, table, ask } = account
  const { quota, limit, subjects, until, actor, reason } = override
  const [[per, subject] = []] = Object.entries(subjects ?? {})
  const what = labelOf(table, quota) + (per ? ` for ${per} ${subject}` : '')
  const toEnd: Question = {
    title: `End the override of ${what}`,
    text: `${nameOf(tenant)} goes from ${limitText(limit).toLowerCase()} back to the usual limit. Earlier usage does not become overage.`,
    verb: 'End override',
    destructive: true,
    async act() {
      const path = tenantPath(tenant.id, '/quotas/overrides/remove')
      const { meta } = await write<RemovalResult>('POST', path, { quota, per, subject })
      return `${nameOf(tenant)}: the override of ${what} ${meta.applied ? 'has ended' : 'had ended already'}.`
    },
  }
  return (
    <tr>
      <th scope="row">
        {what}
        {reason && <small>{reason}</small>}
      </th>
      <td data-label="Limit">{limitText(limit)}</td>
      <td data-label="Ends">{until ? <Time at={until} full /> : 'Never'}</td>
      <td data-label="By">{actor ?? <span class="muted">The app</span>}</td>
      <td class="tool">
        <button onClick={() => ask(toEnd)}>End</button>
      </td>
    </tr>
  )
}

export function Overrides({ account }: { account: Account }): VNode {
  const overrides = useData<Override[]>(tenantPath(account.tenant.id, '/quotas/overrides'))
  const { rows, pager } = usePages(overrides.value)
  const tools = (
    <div class="actions">
      {pager}
      <button onClick={() => account.ask(toOverride(account))}>Add override</button>
    </div>
  )
  return (
    <Panel title="Overrides" tools={tools}>
      <Loaded from={overrides}>
        {() =>
          rows.length === 0 ? (
            <Empty>No override is in force.</Empty>
          ) : (
            <Table heads={['Quota', 'Limit', 'Ends', 'By', '']}>
              {rows.map((one) => (
                <Row
                  key={JSON.stringify([one.quota, one.subjects])}
                  account={account}
                  override={one}
                />
              ))}
            </Table>
          )
        }
      </Loaded>
    </Panel>
  )
}
