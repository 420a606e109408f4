import type { CreditResult } from '../src/admin/operator.js'
import type { TenantLabel } from '../src/admin/replies.js'
import { wholeNumber } from '../src/core/parsers/number.js'
import { tenantPath, write, type Fields, type Meter } from './api.js'
import type { Question } from './confirm.js'
import { count } from './format.js'

export function toGrant({ id, name }: TenantLabel, quota: string): Question {
  // Made once for the dialog, so that a second try after a lost reply cannot grant twice.
  const grantId = `dashboard-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`
  return {
    title: `Grant ${quota} credits`,
    text: `${name ?? id} spends them once its plan's allowance is gone. They outlive the period.`,
    verb: 'Grant',
    fields: (
      <>
        <label>
          Credits <input name="amount" inputMode="numeric" autocomplete="off" required />
        </label>
        <label>
          Expiry (optional, at 00:00 UTC) <input name="expiresAt" type="date" />
        </label>
      </>
    ),
    async act({ amount, expiresAt }) {
      const body = { quota, amount, id: grantId, expiresAt: expiresAt || undefined }
      const { meta } = await write<CreditResult>('POST', tenantPath(id, '/quotas/grants'), body)
      return meta.applied
        ? `Granted ${count(wholeNumber(amount)!)} ${quota} credits.`
        : 'The first try had gone through, so nothing more was granted.'
    },
  }
}

export function toRevoke({ id, name }: TenantLabel, quota: string, grantId: string): Question {
  return {
    title: `Revoke ${quota} credits`,
    text: `${name ?? id} loses what is left of this grant. What it has spent stays spent.`,
    verb: 'Revoke',
    destructive: true,
    async act() {
      const body = { quota, id: grantId }
      const { meta } = await write<CreditResult>('POST', tenantPath(id, '/quotas/revoke'), body)
      return meta.applied ? 'The grant is revoked.' : 'Nothing was left to revoke.'
    },
  }
}

export function toSet({ id, name }: TenantLabel, { quota, used }: Meter): Question {
  return {
    title: `Set ${quota} usage`,
    text: `This replaces the usage of ${name ?? id}, which is ${count(used)} now.`,
    verb: 'Set usage',
    fields: (
      <label>
        New usage <input name="value" inputMode="numeric" autocomplete="off" required />
      </label>
    ),
    async act({ value }) {
      await write('PUT', tenantPath(id, '/quotas/usage'), { quota, value })
      return `${quota} is set to ${count(wholeNumber(value)!)}.`
    },
  }
}

export function toReset({ id, name }: TenantLabel, quota?: string): Question {
  return {
    title: `Reset ${quota ?? 'every quota'}`,
    text:
      `The usage of ${name ?? id} goes to 0 and blocks are lifted` +
      `${quota ? '' : ', for its users too, and for levels such as seats or storage'}. ` +
      'Credits and history stay.',
    verb: 'Reset',
    destructive: true,
    async act() {
      await write('POST', tenantPath(id, '/quotas/reset'), { quota })
      return `${quota ?? 'Every quota'} is reset.`
    },
  }
}

export function toUnblock(who: Fields, quota: string): Question {
  return {
    title: `Unblock ${who.subject}`,
    text: `Its ${quota} usage goes to 0 and any block is lifted. No one else's changes.`,
    verb: 'Unblock',
    async act() {
      await write('POST', '/subjects/reset', { ...who, quota })
      return `${who.subject} is unblocked.`
    },
  }
}
