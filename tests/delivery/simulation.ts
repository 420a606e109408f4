// Months of usage on three processes that are killed around their sends, with replies that get
// lost and an outage of three days.
import { START } from '../ledger/setup.js'
import { DAY, HOUR, MINUTE, world } from './scene.js'

type Kill = 'before' | 'after' | 'in SQL'

/** One tenant's period ends in it, and the others' run on. */
const OUTAGE = Date.UTC(2031, 0, 21)
const ANCHOR_DAYS = [1, 1, 8, 15, 22, 28]

function generator(seed: number) {
  return (below: number) => {
    seed = (Math.imul(seed, 1_664_525) + 1_013_904_223) >>> 0
    return Math.floor((seed / 2 ** 32) * below)
  }
}

/** Every 12 hours or so, and more often around each end of a period. */
function schedule(days: number, random: (below: number) => number) {
  const times = [OUTAGE]
  for (let time = START; time < START + days * DAY; time += 6 * HOUR + random(12 * HOUR))
    times.push(time)
  for (let day = START + 12 * HOUR; day < START + days * DAY; day += DAY) {
    if (ANCHOR_DAYS.includes(new Date(day).getUTCDate()))
      times.push(...[-1, 1, 20, 55, 70].map((minutes) => day + minutes * MINUTE))
  }
  return times.sort((a, b) => a - b)
}

/** `flaw` changes the destination, for a control. */
export async function simulate(sql: any, seed: number, days: number, flaw = {}) {
  const { clock, mock, tenant, stripe, boot } = await world(sql)
  const random = generator(seed)
  const teams = ANCHOR_DAYS.map((day) =>
    tenant({ period: { anchor: new Date(Date.UTC(2030, 0, day)), every: 'month' } })
  )
  const kills = { 'before': 0, 'after': 0, 'in SQL': 0 }
  let doom: Kill | undefined

  /** A dead process can reach neither Stripe nor the database. */
  async function spawn() {
    const state = { isDead: false }
    const survive = (point?: Kill) => {
      if (point && point === doom && !state.isDead) {
        kills[point]++
        ;[state.isDead, doom] = [true, undefined]
      }
      if (state.isDead) throw new Error('Killed')
    }
    const real = stripe()
    const send: typeof real.send = async (changes, options) => {
      survive('before')
      const failures = await real.send(changes, options)
      survive('after')
      return failures
    }
    const app = await boot({ stripe: { ...real, send, ...flaw } })
    const { database } = app.components.environment.ledger!
    const transaction = database.transaction.bind(database)
    let transactions = 0
    database.transaction = (lock, work) =>
      transaction(lock, async (session) => {
        const result = await work(session)
        survive(++transactions % 3 === 0 ? 'in SQL' : undefined)
        return result
      })
    return { ...app, state }
  }

  const fleet = [await spawn(), await spawn(), await spawn()]
  async function tick() {
    const runs = await Promise.allSettled(fleet.map(({ quotas }) => quotas.deliver()))
    doom = undefined
    for (const [index, run] of runs.entries()) {
      const { state, components } = fleet[index]
      if (run.status === 'rejected' && !state.isDead) throw run.reason
      if (!state.isDead) continue
      await components.environment.ledger!.database.close()
      fleet[index] = await spawn()
    }
  }

  const refundable: string[] = []
  async function use(team: any) {
    const { quotas } = fleet[random(3)]
    const action = random(20)
    if (action === 0) await quotas.grant(team, 'tokens', 15, { id: clock.time })
    else if (action === 1) await quotas.refresh({ ...team, limits: { tokens: 150 } })
    else if (action === 2) await quotas.closePeriod(team)
    else if (action < 6 && refundable.length > 0)
      await quotas.refund(refundable.splice(random(refundable.length), 1)[0])
    else if (action < 10) {
      const roomy = { ...team, limits: { tokens: { limit: 100, grace: 100 } } }
      refundable.push((await quotas.attempt(roomy, { tokens: 1 + random(30) })).id!)
    } else await quotas.track(team, 'tokens', 1 + random(60))
  }

  for (const time of schedule(days, random)) {
    clock.time = time
    for (const team of teams) if (random(3) > 0) await use(team)
    doom = ([undefined, undefined, 'before', 'after', 'in SQL'] as const)[random(5)]
    const [unlucky, fault] = [teams[random(6)], (['lose', 'lose', 'drop', 500] as const)[random(8)]]
    mock.fault = (event) => (event?.customer === unlucky.stripeId ? fault : undefined)

    if (time === OUTAGE) {
      // Its first replies are lost, so every tenant has a change in doubt for longer than a day.
      for (const team of teams) await fleet[0].quotas.track(team, 'tokens', 500)
      ;[doom, mock.fault] = [undefined, () => 'lose']
    } else if (time > OUTAGE && time < OUTAGE + 3 * DAY) mock.fault = () => 503
    // At times no total can be read, which leaves outcomes unknown.
    mock.readsMeters = random(5) > 0
    await tick()
  }

  mock.fault = () => undefined
  for (const pause of [15 * MINUTE, 15 * MINUTE, 40 * DAY]) {
    clock.time += pause
    await tick()
  }
  const [{ quotas, setAside }] = fleet
  const rows = await Array.fromAsync(quotas.exportUsage())
  return { mock, teams, kills, rows, setAside: await setAside() }
}

/** How each invoice differs from the export and what was set aside. */
export function audit({ mock, teams, rows, setAside }: Awaited<ReturnType<typeof simulate>>) {
  const arrived = new Set(mock.events.map(({ id }) => id))
  const problems: string[] = []
  if (arrived.size < mock.events.length) problems.push('billed twice')
  // Only for an unknown outcome does the list leave it to an operator to look in Stripe.
  const listed = setAside.filter(({ id, cause }) => cause !== 'unknown' || !arrived.has(id))

  for (const { id, stripeId, period } of teams) {
    for (let month = -1; month < 12; month++) {
      const [start, end] = [0, 1].map((n) => Date.UTC(2031, month + n, period.anchor.getUTCDate()))
      const sum = (list: { tenantId: string; periodStart: Date; overage: number }[]) =>
        list
          .filter(
            (one) => one.tenantId === id && +one.periodStart >= start && +one.periodStart < end
          )
          .reduce((all, { overage }) => all + overage, 0)
      const missing = sum(rows) - sum(listed) - mock.invoice(stripeId, start, end)
      if (missing !== 0) problems.push(missing > 0 ? 'billed too little' : 'billed too much')
    }
  }
  return problems
}
