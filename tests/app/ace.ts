import { Kernel } from '@adonisjs/core/ace'
import type { ApplicationService } from '@adonisjs/core/types'
import { bootAdmin } from './admin_app.js'

export function aceOn(app: ApplicationService) {
  return async function ace(name: string, args: string[] = [], prepare?: (command: any) => void) {
    const kernel = new Kernel(app)
    kernel.addLoader(() => import('adonisjs-tenant-quotas/commands'))
    kernel.ui.switchMode('raw')
    await kernel.boot()
    const command = await kernel.create((await kernel.find(`quotas:${name}`)) as any, args)
    prepare?.(command)
    await command.exec()
    const logs = kernel.ui.logger.getLogs()
    return { code: command.exitCode, text: logs.map(({ message }) => message).join('\n') }
  }
}

export async function bootAce(options?: Parameters<typeof bootAdmin>[0]) {
  const booted = await bootAdmin(options)
  return { ...booted, ace: aceOn(booted.app) }
}
