// The dialogs that change a tenant's usage or add credits. Each reads the present figures itself.
import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import { resetEffect, setEffect } from '../src/admin/invoice_effect.js'
import type { CreditResult } from '../src/admin/operator.js'
import type { TenantReport } from '../src/admin/replies.js'
import { wholeNumber } from '../src/core/parsers/number.js'
import { described, nameOf, type Account } from './account.js'
import { tenantPath, useData, write, type Meter } from './api.js'
import type { Question } from './confirm.js'
import { count } from './format.js'
import { Field, Notice } from './parts.js'

type Props = { account: Account; shown: Meter }

/** Until they have loaded, or if they cannot, it gives those that the page had. */
function usePresent({ tenant }: Account, shown: Meter[]): { meters: Meter[]; when: string } {
  const { value, error } = useData<TenantReport>(tenantPath(tenant.id))
  const present = (old: Meter): Meter =>
    value?.meters.find(({ quota }) => quota === old.quota) ?? old
  return { meters: shown.map(present), when: value && !error ? 'now' : 'at the last update' }
}

function GrantFields({ account, shown }: Props): VNode {
  const { meters, when } = usePresent(account, [shown])
  const [{ credits, overage }] = meters
  return (
    <>
      <p>
        Credits {when}: <strong>{count(credits)}</strong>
      </p>
      <Field label="Credits" name="amount" inputMode="numeric" required />
      <Field label="Expiry (optional, at 00:00 UTC)" name="expiresAt" type="date" />
      {overage > 0 && (
        <label class="check">
          <input type="checkbox" name="coversOverage" />
          First pay off the running period's overage of {count(overage)}
        </label>
      )}
    </>
  )
}

export function toGrant(account: Account, shown: Meter): Question {
  const { tenant } = account
  const { quota, label } = shown
  // Made once for the dialog, so that a second try after a lost reply cannot grant twice.
  const id = `dashboard-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`
  return {
    title: `Grant credits for ${label}`,
    text: `${nameOf(tenant)} spends them once its plan's allowance is gone. They outlive the period.`,
    verb: 'Grant',
    fields: <GrantFields account={account} shown={shown} />,
    async act({ amount, expiresAt, coversOverage }) {
      const body = {
        quota,
        amount,
        id,
        expiresAt: expiresAt || undefined,
        coversOverage: !!coversOverage,
      }
      const { meta } = await write<CreditResult>(
        'POST',
        tenantPath(tenant.id, '/quotas/grants'),
        body
      )
      return meta.applied
        ? `Granted ${nameOf(tenant)} ${count(wholeNumber(amount)!)} credits for ${label}.`
        : `The first try had gone through, so ${nameOf(tenant)} was granted nothing more.`
    },
  }
}

function SetFields({ account, shown }: Props): VNode {
  const { meters, when } = usePresent(account, [shown])
  const [meter] = meters
  const [value, setValue] = useState<number | undefined>(undefined)
  const terms = described(account.table, shown.quota)!
  const effect = value !== undefined && setEffect(terms, meter, value)
  const dimensions = value !== undefined && value > meter.used ? terms.dimensions : []
  return (
    <>
      <p>
        Usage {when}: <strong>{count(meter.used)}</strong>
        {terms.billed && meter.overage > 0 && `, with ${count(meter.overage)} of overage`}
      </p>
      <input type="hidden" name="expected" value={meter.used} />
      <Field
        label="New usage"
        name="value"
        inputMode="numeric"
        required
        onInput={(event) => setValue(wholeNumber(event.currentTarget.value))}
      />
      {dimensions.map((name) => (
        <Field key={name} label={`${name} of the increase`} name={`.${name}`} />
      ))}
      {effect && <Notice tone="warn">{effect}</Notice>}
    </>
  )
}

export function toSet(account: Account, shown: Meter): Question {
  const { tenant } = account
  const { quota, label } = shown
  return {
    title: `Set ${label} usage`,
    text: `This replaces the usage of ${nameOf(tenant)}.`,
    verb: 'Set usage',
    fields: <SetFields account={account} shown={shown} />,
    async act({ value, expected, ...rest }, insists) {
      const dimensions = Object.fromEntries(
        Object.entries(rest).map(([name, one]) => [name.slice(1), one])
      )
      // A busy tenant's usage never stands still, so a second try does not compare it.
      const body = { quota, value, dimensions, expected: insists ? undefined : expected }
      await write('PUT', tenantPath(tenant.id, '/quotas/usage'), body)
      return `${nameOf(tenant)}: ${label} is set to ${count(wholeNumber(value)!)}.`
    },
  }
}

function ResetEffects({ account, shown }: { account: Account; shown: Meter[] }): VNode {
  const { meters } = usePresent(account, shown)
  const effects = meters.flatMap(
    (meter) => resetEffect(described(account.table, meter.quota)!, meter) ?? []
  )
  return (
    <>
      {effects.map((effect) => (
        <Notice key={effect} tone="warn">
          {effect}
        </Notice>
      ))}
    </>
  )
}

/** Resets one quota, or all if it is given a list. */
export function toReset(account: Account, shown: Meter | Meter[]): Question {
  const { tenant } = account
  const one = Array.isArray(shown) ? undefined : shown
  const label = one?.label ?? 'every quota'
  return {
    title: `Reset ${label}`,
    text:
      `The usage of ${nameOf(tenant)} goes to 0 and blocks are lifted` +
      `${one ? '' : ', for its users too, and for levels such as seats or storage'}. ` +
      'Unspent credits stay, and what was used so far stays on record.',
    verb: 'Reset',
    destructive: true,
    fields: <ResetEffects account={account} shown={[shown].flat()} />,
    async act() {
      await write('POST', tenantPath(tenant.id, '/quotas/reset'), { quota: one?.quota })
      return `${nameOf(tenant)}: ${label} is reset.`
    },
  }
}
