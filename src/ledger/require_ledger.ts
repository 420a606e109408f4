import { ClientFacingException } from '../core/exceptions.js'
import type { Ledger } from './ledger.js'

export function requireLedger(ledger: Ledger | undefined): Ledger {
  if (ledger) return ledger
  const fix = 'run "node ace configure adonisjs-tenant-quotas --with=ledger"'
  throw new ClientFacingException(
    'E_LEDGER_OFF',
    `This needs the ledger, which is off: ${fix}`,
    501
  )
}
