import { args, flags } from '@adonisjs/core/ace'
import type { Admin } from '../src/admin/admin.js'
import type { Operator } from '../src/admin/operator.js'
import { InvalidInputException } from '../src/core/exceptions.js'
import { QuotaCommand, actor } from './quota_command.js'

export default class Forget extends QuotaCommand {
  static commandName = 'quotas:forget'
  static description = 'Erase a tenant, or one user, key or address, from the store and the ledger'

  @args.string({ description: "The tenant's id, which need not exist any more", required: false })
  declare tenant: string | undefined

  @flags.string({ description: 'Erase one subject alone, such as user=42 or ip=203.0.113.9' })
  declare subject: string | undefined

  @flags.boolean({ description: 'Do not ask for confirmation' })
  declare yes: boolean

  @flags.boolean({ description: 'Erase unbilled usage too, and do not ask for confirmation' })
  declare force: boolean

  protected async perform(_: Operator, { service }: Admin): Promise<void> {
    const { tenant: id, subject: flag } = this
    if (id === undefined && flag === undefined)
      throw new InvalidInputException('Give a tenant or --subject')
    const fields = flag === undefined ? undefined : this.subjectFields(flag)
    const whom = [flag, id === undefined ? id : `tenant ${id}`].filter(Boolean).join(' of ')
    if (!this.yes && !this.force && !(await this.confirms(`Erase ${whom} for good?`)))
      throw new InvalidInputException('Nothing was erased. Confirm in a terminal, or pass --yes')

    await service.forget(id === undefined ? null : { id }, {
      subjects: fields && { [fields.per]: fields.subject },
      force: !!this.force,
      actor: actor(),
    })
    this.logger.success('Erased')
  }
}
