import { randomUUID } from 'node:crypto'
import emitter from '@adonisjs/core/services/emitter'
import { QuotaBalanceLow } from 'adonisjs-tenant-quotas/events'
import quotas from 'adonisjs-tenant-quotas/services/main'
import Workspace from '../app/models/workspace.js'
import { PACK } from '../app/prices.js'

// A real app would charge a card first, and give the payment's id.
emitter.on(QuotaBalanceLow, async ({ tenantId }) => {
  const id = `top-up-${randomUUID()}`
  const workspace = await Workspace.findOrFail(tenantId)
  await quotas.grant(workspace, 'credits', PACK, { id, actor: 'top-up', coversOverage: true })
})
