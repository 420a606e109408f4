import { BaseSchema } from '@adonisjs/lucid/schema'
import { ledgerTablesV2 } from 'adonisjs-tenant-quotas/schema'

export default class extends BaseSchema {
  async up(): Promise<void> {
    ledgerTablesV2.create(this.schema)
  }

  async down(): Promise<void> {
    ledgerTablesV2.drop(this.schema)
  }
}
