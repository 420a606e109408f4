import { createHash } from 'node:crypto'
import { BaseModel, column } from '@adonisjs/lucid/orm'

export function digestOf(secret: string): string {
  return createHash('sha256').update(secret).digest('hex')
}

export default class ApiKey extends BaseModel {
  static selfAssignPrimaryKey = true

  @column({ isPrimary: true })
  declare digest: string

  @column()
  declare workspaceId: string

  /** Unique in its workspace. */
  @column()
  declare name: string

  static async findBySecret(secret: string | undefined): Promise<ApiKey | null> {
    return secret ? this.find(digestOf(secret)) : null
  }

  static async nameOf(secret: string | undefined): Promise<string | undefined> {
    return (await this.findBySecret(secret))?.name
  }
}
