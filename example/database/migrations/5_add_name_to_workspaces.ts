import { BaseSchema } from '@adonisjs/lucid/schema'

export default class extends BaseSchema {
  async up(): Promise<void> {
    this.schema.alterTable('workspaces', (table) => table.string('name'))
  }

  async down(): Promise<void> {
    this.schema.alterTable('workspaces', (table) => table.dropColumn('name'))
  }
}
