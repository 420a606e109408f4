import { BaseModel, column } from '@adonisjs/lucid/orm'
import ApiKey from './api_key.js'

/** The tenant. */
export default class Workspace extends BaseModel {
  static selfAssignPrimaryKey = true

  @column({ isPrimary: true })
  declare id: string

  @column()
  declare name: string | null

  @column()
  declare plan: string

  @column({ serializeAs: null })
  declare passwordHash: string

  static matching(pattern: string, limit: number): Promise<Workspace[]> {
    return this.query()
      .whereRaw("lower(name) like lower(?) escape '!'", [pattern])
      .orWhereRaw("lower(id) like lower(?) escape '!'", [pattern])
      .orderBy('name')
      .limit(limit)
  }

  static async findByApiKey(secret: string | undefined): Promise<Workspace | null> {
    const key = await ApiKey.findBySecret(secret)
    return key && this.find(key.workspaceId)
  }
}
