import { fork } from 'node:child_process'
import { onTestFinished } from 'vitest'
import { startProxy } from '../helpers/proxy.js'
import { open, type Options } from './setup.js'

/** `open`, closed with the test. */
export async function start(options: Options) {
  const app = await open(options)
  onTestFinished(() => app.components.close())
  return app
}

export async function proxyTo(port: number) {
  const proxy = await startProxy(port)
  onTestFinished(() => proxy.stop())
  return proxy
}

/** Runs one of the jobs in `worker.ts` in a process of its own. */
export function spawnWorker(job: string, options: Options, ...args: unknown[]) {
  const child = fork(
    new URL('worker.ts', import.meta.url),
    [JSON.stringify([job, options, args])],
    {
      execArgv: ['--import=@poppinss/ts-exec'],
    }
  )
  onTestFinished(() => void child.kill('SIGKILL'))
  return child
}
