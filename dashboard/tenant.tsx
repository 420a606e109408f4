import type { VNode } from 'preact'
import type { TenantReport } from '../src/admin/replies.js'
import { usedShare } from '../src/admin/share.js'
import { tenantPath, useData, type Json, type PlanTable } from './api.js'
import { Changes } from './changes.js'
import type { Ask } from './confirm.js'
import { History } from './history.js'
import { MeterCard } from './meter_card.js'
import { linkTo } from './navigation.js'
import { Badge, Loaded, Notice, Panel, Title } from './parts.js'
import { toGrant, toReset, toSet } from './questions.js'
import { Refusals } from './refusals.js'

type Props = { table: PlanTable; ask: Ask }

function Details({ report, table, ask }: Props & { report: Json<TenantReport> }): VNode {
  const { tenant, meters, refused } = report
  const share = (name: string): number => {
    const meter = meters.find(({ quota }) => quota === name)
    return meter ? usedShare(meter) : 0
  }
  const charted = table.quotas
    .filter(({ shared, mode }) => !shared && mode !== 'concurrency')
    .map(({ name }) => name)
    .sort((a, b) => share(b) - share(a))

  return (
    <>
      {refused.length > 0 && (
        <Panel title="Refusals">
          <Refusals rows={refused} table={table} own />
        </Panel>
      )}
      <div class="cards">
        {meters.map((meter) => {
          const { quota, state } = meter
          const { takesCredits, mode } = table.quotas.find(({ name }) => name === quota) ?? {}
          return (
            <MeterCard key={quota} meter={meter} table={table}>
              {takesCredits && (
                <button
                  class={state === 'refusing' ? 'primary' : ''}
                  onClick={() => ask(toGrant(tenant, quota))}
                >
                  Grant credits
                </button>
              )}
              {mode !== 'concurrency' && (
                <button onClick={() => ask(toSet(tenant, meter))}>Set</button>
              )}
              {(mode !== 'concurrency' || state === 'blocked') && (
                <button onClick={() => ask(toReset(tenant, quota))}>Reset</button>
              )}
            </MeterCard>
          )
        })}
      </div>
      {table.ledger ? (
        <>
          {charted.length > 0 && <History id={tenant.id} quotas={charted} />}
          <Changes tenant={tenant} ask={ask} />
        </>
      ) : (
        <Notice tone="plain">
          <strong>The ledger is off,</strong> so there is no history and no record of changes. To
          turn it on, run <code>node ace configure adonisjs-tenant-quotas --with=ledger</code>
        </Notice>
      )}
    </>
  )
}

export function TenantView({ id, table, ask }: Props & { id: string }): VNode {
  const loaded = useData<TenantReport>(tenantPath(id))
  const { tenant, plan } = loaded.value ?? {}
  const hasSubjects = table.quotas.some(({ per }) => per !== 'tenant' && per !== 'global')
  return (
    <>
      <Title text={tenant?.name ?? tenant?.id ?? id}>
        {tenant && (
          <>
            {tenant.name && <Badge>id {tenant.id}</Badge>}
            <Badge>{plan} plan</Badge>
            <div class="actions end">
              {hasSubjects && (
                <a class="button" href={linkTo('subject', { tenant: tenant.id })}>
                  Look up a user or key
                </a>
              )}
              <button onClick={() => ask(toReset(tenant))}>Reset all</button>
            </div>
          </>
        )}
      </Title>
      <Loaded from={loaded}>
        {(report) => <Details report={report} table={table} ask={ask} />}
      </Loaded>
    </>
  )
}
