export { QuotaService } from '../src/service/quota_service.js'
