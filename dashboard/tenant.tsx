import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { TenantReport } from '../src/admin/replies.js'
import { usedShare } from '../src/admin/share.js'
import { accountOf, described, type Account } from './account.js'
import { tenantPath, useData, type Fields, type Json, type Meter } from './api.js'
import { Changes } from './changes.js'
import { Grants, useGrants } from './grants.js'
import { History } from './history.js'
import { MeterCard } from './meter_card.js'
import { linkTo } from './navigation.js'
import { Overrides } from './overrides.js'
import { Badge, Loaded, Notice, Panel, QuotaSelect, Title } from './parts.js'
import { PeriodView } from './period.js'
import { Periods } from './periods.js'
import { Refusals } from './refusals.js'
import { toGrant, toReset, toSet } from './usage_questions.js'

type Props = { account: Account; meters: Meter[] }

function Card({ account, meters, meter }: Props & { meter: Meter }): VNode {
  const { table, ask } = account
  const { quota, state } = meter
  const { takesCredits, mode } = described(table, quota) ?? {}
  const drawnBy = meters.filter((one) => described(table, one.quota)?.drawsOn === quota)
  return (
    <MeterCard meter={meter} table={table} drawnBy={drawnBy}>
      {takesCredits && (
        <button
          class={state === 'refusing' ? 'primary' : ''}
          onClick={() => ask(toGrant(account, meter))}
        >
          Grant credits
        </button>
      )}
      {mode !== 'concurrency' && <button onClick={() => ask(toSet(account, meter))}>Set</button>}
      {(mode !== 'concurrency' || state === 'blocked') && (
        <button onClick={() => ask(toReset(account, meter))}>Reset</button>
      )}
    </MeterCard>
  )
}

/** The periods and the history of one quota: at first the one in the link, or else the fullest. */
function Books({ account, meters, linked }: Props & { linked: Fields }): VNode | null {
  const share = (name: string): number => {
    const meter = meters.find(({ quota }) => quota === name)
    return meter ? usedShare(meter) : 0
  }
  const quotas = account.table.quotas.filter(
    ({ shared, mode }) => !shared && mode !== 'concurrency'
  )
  const [fullest] = useState(() => quotas.toSorted((a, b) => share(b.name) - share(a.name))[0])
  const quota = quotas.find(({ name }) => name === linked.quota) ?? fullest
  if (!quota) return null

  // The choice is in the address, so that Back from a period comes to the same list.
  const show = (name: string, page: number = 1): void =>
    location.replace(linkTo('tenant', { id: linked.id, quota: name, page: String(page) }))
  return (
    <>
      <Periods
        account={account}
        quota={quota}
        page={Math.max(1, Number.parseInt(linked.page ?? '') || 1)}
        onPage={(page) => show(quota.name, page)}
      >
        <QuotaSelect quotas={quotas} value={quota.name} onChange={show} />
      </Periods>
      <History id={account.tenant.id} quota={quota} />
    </>
  )
}

function Details(props: { account: Account; report: Json<TenantReport>; fields: Fields }): VNode {
  const { account, report } = props
  const { table } = account
  const { meters, refused } = report
  const grants = useGrants(account)
  return (
    <>
      {refused.length > 0 && (
        <Panel title="Refusals">
          <Refusals rows={refused} table={table} own />
        </Panel>
      )}
      <div class="cards">
        {meters.map((meter) => (
          <Card key={meter.quota} account={account} meters={meters} meter={meter} />
        ))}
      </div>
      {table.ledger && <Books account={account} meters={meters} linked={props.fields} />}
      {table.quotas.some(({ takesCredits }) => takesCredits) && (
        <Grants account={account} grants={grants} />
      )}
      {table.quotas.some(({ shared }) => !shared) && <Overrides account={account} />}
      {table.ledger ? (
        <Changes account={account} grants={grants.value} />
      ) : (
        <Notice tone="plain">
          <strong>The ledger is off,</strong> so there are no periods, history or record of changes.
          To turn it on, run <code>node ace configure adonisjs-tenant-quotas --with=ledger</code>
        </Notice>
      )}
    </>
  )
}

export function TenantView({
  id,
  fields,
  table,
  ask,
}: Omit<Account, 'tenant'> & { id: string; fields: Fields }): VNode {
  const loaded = useData<TenantReport>(tenantPath(id))
  const { tenant, plan, meters = [] } = loaded.value ?? {}
  const { quota, period } = fields
  const account = tenant && accountOf(tenant, table, ask)
  const hasSubjects = table.quotas.some(({ per }) => per !== 'tenant' && per !== 'global')
  return (
    <>
      <Title text={tenant?.name ?? tenant?.id ?? id}>
        {account && (
          <>
            {tenant.name && <Badge>id {tenant.id}</Badge>}
            <Badge>{plan} plan</Badge>
            <div class="actions end">
              {hasSubjects && !period && (
                <a class="button" href={linkTo('subject', { tenant: tenant.id })}>
                  Look up a user or key
                </a>
              )}
              {period ? (
                <a class="button" href={linkTo('tenant', { id, quota })}>
                  All quotas and periods
                </a>
              ) : (
                <button onClick={() => account.ask(toReset(account, meters))}>Reset all</button>
              )}
            </div>
          </>
        )}
      </Title>
      <Loaded from={loaded}>
        {(report) =>
          quota && period ? (
            <PeriodView account={account!} quota={quota} at={period} />
          ) : (
            <Details account={account!} report={report} fields={fields} />
          )
        }
      </Loaded>
    </>
  )
}
