import { fork } from 'node:child_process'
import { once } from 'node:events'
import { pathToFileURL } from 'node:url'

/** Each contender has a process of its own, so that none inherits another's heap or compiled code. */
export async function spawn(file: string, setup: { checkout?: string } & object) {
  const folder = setup.checkout ? pathToFileURL(`${setup.checkout}/bench/`) : import.meta.url
  const execArgv = [
    '--import=@poppinss/ts-exec',
    '--expose-gc',
    ...(process.env.BENCH_NODE?.split(' ') ?? []),
  ]
  const child = fork(new URL(file, folder), [JSON.stringify(setup)], {
    execArgv,
    env: { ...process.env, NODE_ENV: 'production' },
  })
  const died = once(child, 'exit').then(([code]) =>
    Promise.reject(new Error(`${file} ended with ${code}`))
  )
  const answer = async () => (await Promise.race([once(child, 'message'), died]))[0]
  return {
    ready: await answer(),
    ask: (method: string, ...args: unknown[]) => (child.send({ method, args }), answer()),
    stop: () => (child.disconnect(), died.catch(() => {})),
  }
}

export function serve(methods: Record<string, (...args: any[]) => unknown>, ready: unknown = true) {
  process.on('message', async ({ method, args }: any) =>
    process.send!((await methods[method](...args)) ?? true)
  )
  process.on('disconnect', () => process.exit())
  process.send!(ready)
}

export const given = () => JSON.parse(process.argv[2])
