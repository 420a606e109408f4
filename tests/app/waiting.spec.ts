import { test } from '@japa/runner'
import { eventually } from '../helpers/servers.js'
import { acme, quotaApp } from './quota_app.js'

test('a request that waits for a slot gets its 429 before the server closes', async ({
  assert,
}) => {
  let response: Promise<Response> | undefined
  let status: number | undefined
  // Like the HTTP server, this registers its hook as the app starts, and waits for open requests.
  class Server {
    constructor(private app: any) {}
    start() {
      this.app.terminating(async () => (status = (await response)?.status))
    }
  }
  const { app, quotas, send, asked } = await quotaApp(
    (router): unknown =>
      router.get('/', () => quotas.reserve(acme, { jobs: 1 }, { wait: '1 hour' })),
    {},
    { providers: [async () => ({ default: Server })] }
  )
  await quotas.reserve(acme, { jobs: 1 })
  response = send('/')
  await eventually(() => asked.plan > 1)
  await app.terminate()
  assert.equal(status, 429)
})
