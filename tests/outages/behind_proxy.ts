import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { TestContext } from 'vitest'
import { startProxy } from '../helpers/proxy.js'
import { startService, stopping } from './scene.js'

export async function behindProxy(t: TestContext, port: number, options?: object) {
  const proxy = await stopping(t, startProxy(port))
  return { proxy, ...(await startService(t, proxy.config, options)) }
}

/** Two processes that fail closed and share a spool, so that one can adopt the other's usage. */
export async function sharingSpool(t: TestContext, port: number) {
  const folder = mkdtempSync(join(tmpdir(), 'quotas-'))
  t.onTestFinished(() => rmSync(folder, { recursive: true }))
  const options = { policy: 'fail-closed', folder }
  return {
    owner: await behindProxy(t, port, options),
    adopter: await behindProxy(t, port, options),
  }
}
