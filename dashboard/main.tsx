import 'uplot/dist/uPlot.min.css'
import './base.css'
import './components.css'
import { render, type VNode } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import type * as replies from '../src/admin/replies.js'
import { useData, type PlanTable } from './api.js'
import { Confirm, type Question } from './confirm.js'
import { DeliveriesView } from './deliveries.js'
import { linkTo, usePlace } from './navigation.js'
import { OverviewView } from './overview.js'
import { Loaded } from './parts.js'
import { PlansView } from './plans.js'
import { keepScrollPositions } from './scrolling.js'
import { SearchForm, SearchView } from './search.js'
import { SubjectView } from './subject.js'
import { TenantView } from './tenant.js'

const TABS = [
  ['overview', 'Overview'],
  ['subject', 'Look up'],
  ['plans', 'Plans'],
  ['deliveries', 'Deliveries'],
] as const
const TOAST_LASTS = 6000

function Dashboard(): VNode {
  const { hash, screen, view, fields } = usePlace()
  const lastOverview = useRef(linkTo('overview'))
  if (view === 'overview') lastOverview.current = linkTo('overview', fields)
  const plans = useData<replies.PlanTable>('/plans')
  const [question, ask] = useState<Question | undefined>(undefined)
  const [toast, setToast] = useState('')

  useEffect(() => {
    ask(undefined)
    setToast('')
  }, [hash])
  useEffect(() => {
    const timer = setTimeout(() => setToast(''), TOAST_LASTS)
    return () => clearTimeout(timer)
  }, [toast])

  function renderView(table: PlanTable): VNode {
    if (view === 'tenant' && fields.id)
      return <TenantView id={fields.id} fields={fields} table={table} ask={ask} />
    if (view === 'subject') return <SubjectView fields={fields} table={table} ask={ask} />
    if (view === 'search' && fields.text) return <SearchView text={fields.text} />
    if (view === 'deliveries') return <DeliveriesView fields={fields} table={table} ask={ask} />
    return view === 'plans' ? (
      <PlansView table={table} />
    ) : (
      <OverviewView fields={fields} table={table} />
    )
  }

  return (
    <>
      <header class="top">
        <strong>Quotas</strong>
        <nav>
          {TABS.filter(([name]) => name !== 'deliveries' || plans.value?.delivers).map(
            ([name, label]) => (
              <a
                key={name}
                href={name === 'overview' ? lastOverview.current : linkTo(name)}
                aria-current={name === view && 'page'}
              >
                {label}
              </a>
            )
          )}
        </nav>
        {plans.value && <SearchForm searches={plans.value.searches} />}
      </header>
      <main key={screen}>
        <Loaded from={plans.value ? { value: plans.value } : plans}>{renderView}</Loaded>
      </main>
      {question && (
        <Confirm question={question} onClose={() => ask(undefined)} onOutcome={setToast} />
      )}
      <p class="toast" role="status">
        {toast}
      </p>
    </>
  )
}

keepScrollPositions()
render(<Dashboard />, document.body.appendChild(document.createElement('div')))
