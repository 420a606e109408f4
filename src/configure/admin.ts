import { randomBytes } from 'node:crypto'
import { appendFileSync } from 'node:fs'
import { parseEnv } from 'node:util'
import type Configure from '@adonisjs/core/commands/configure'
import { stubsRoot } from '../../stubs/main.js'
import { readText, type HostApp } from './host_app.js'

const TOKEN = 'MULTITENANCY_ADMIN_TOKEN'

/** Mounts the admin routes behind a token. Returns what is left for the user to do. */
export async function publishAdmin(command: Configure, host: HostApp): Promise<string[]> {
  const codemods = await command.createCodemods()
  const { app } = command

  if (!host.hasAdminRoutes()) {
    await codemods.makeUsingStub(stubsRoot, 'start/quotas_admin.stub', {})
    await codemods.updateRcFile((rcFile) => rcFile.addPreloadFile('#start/quotas_admin'))
    if (!readText(app.startPath('env.ts')).includes(TOKEN)) {
      await codemods.defineEnvValidations({
        leadingComment: 'The password of the quota dashboard and admin routes',
        variables: { [TOKEN]: 'Env.schema.string()' },
      })
    }
  }
  // An app that has put its own guard on the routes has no use for a token.
  if (!readText(app.startPath('env.ts')).includes(TOKEN)) return []

  const dotEnv = app.makePath('.env')
  if (!parseEnv(readText(dotEnv))[TOKEN]) {
    // The codemod skips a file that does not exist, so create it.
    appendFileSync(dotEnv, '', { mode: 0o600 })
    const variables = { [TOKEN]: randomBytes(24).toString('hex') }
    await codemods.defineEnvVariables(variables, { omitFromExample: [TOKEN] })
  }
  return [
    `Open /admin/multitenancy. The password is ${TOKEN} in .env, with any user name`,
    `Give production its own ${TOKEN}: the app does not start without one`,
  ]
}
