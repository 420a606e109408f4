import { BaseSchema } from '@adonisjs/lucid/schema'

export default class extends BaseSchema {
  async up(): Promise<void> {
    this.schema.createTable('workspaces', (table) => {
      table.string('id').primary()
      table.string('plan').notNullable()
      table.string('password_hash').notNullable()
    })
    this.schema.createTable('api_keys', (table) => {
      table.string('digest').primary()
      table.string('workspace_id').notNullable().references('workspaces.id')
      table.string('name').notNullable()
    })
  }

  async down(): Promise<void> {
    this.schema.dropTable('api_keys')
    this.schema.dropTable('workspaces')
  }
}
