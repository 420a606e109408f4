import app from '@adonisjs/core/services/app'
import { QuotaService } from '../src/service/quota_service.js'

let quotas: QuotaService

await app.booted(async () => {
  quotas = await app.container.make(QuotaService)
})

export { quotas as default }
