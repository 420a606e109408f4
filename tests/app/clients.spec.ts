import { once } from 'node:events'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { pathToFileURL } from 'node:url'
import { createClient } from '@hey-api/openapi-ts'
import { test } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import OpenAI, { RateLimitError } from 'openai'
import ts from 'typescript'
import { eventually } from '../helpers/servers.js'
import { openapi } from './admin_app.js'
import { NOW, acme, quotaApp } from './quota_app.js'

const FOLDER = 'tmp/clients'

function write(name: string, code: string) {
  mkdirSync(FOLDER, { recursive: true })
  writeFileSync(`${FOLDER}/${name}`, code)
  return resolve(FOLDER, name)
}

/** Serves the recipe as the docs print it. `think` runs before the model's first token. */
async function recipeApp(think: (closed: Promise<unknown>) => unknown = () => {}) {
  const [, recipe] = readFileSync('docs/recipes.md', 'utf8').split('## An OpenAI-compatible API')
  const [config, route] = [...recipe.matchAll(/^```ts\n([^]*?)^```/gm)].map(([, code]) => code)
  const wrapped = route
    .replace(/^import router .*/m, '')
    .replace(/^declare function .*/m, 'export default (router, complete) =>')
  const load = async (name: string, code: string) =>
    (await import(pathToFileURL(write(name, code)).href)).default
  const addRoute = await load('route.ts', wrapped)

  let closed: Promise<unknown>
  async function* complete() {
    await think(closed)
    yield { text: 'Hello', tokens: 10 }
    yield { text: ' there', tokens: 2 }
  }
  const app = await quotaApp(
    (router) =>
      router
        .group(() => addRoute(router, complete))
        .use(({ response }, next) => ((closed = once(response.response, 'close')), next())),
    {
      ...(await load('config.ts', config)),
      store: stores.memory(),
      clock: { now: () => NOW },
      tenants: { resolve: () => acme },
    }
  )

  const statuses: number[] = []
  const { completions } = new OpenAI({
    baseURL: `${app.url}/v1`,
    apiKey: 'test',
    async fetch(url, init) {
      const response = await fetch(url, init)
      statuses.push(response.status)
      return response
    },
  }).chat
  return { ...app, statuses, completions }
}

const chat = { model: 'small', messages: [{ role: 'user' as const, content: 'Hi' }] }

test.group('the openai SDK, on the recipe for its API', () => {
  test('reads a reply and a stream, and pays for their tokens', async ({ assert }) => {
    const { completions, usage } = await recipeApp()
    const replies = [
      await completions.create(chat),
      await completions.stream(chat).finalChatCompletion(),
    ]
    for (const { choices } of replies) assert.equal(choices[0].message.content, 'Hello there')
    await eventually(async () => (await usage('tokens')) === 24)
  })

  test('does not retry once the tokens are spent', async ({ assert }) => {
    const { completions, quotas, statuses } = await recipeApp()
    await quotas.track(acme, 'tokens', 50_000)
    const error = await completions.create(chat).catch((thrown) => thrown)
    assert.instanceOf(error, RateLimitError)
    assert.deepEqual(
      [error.code, error.message, statuses],
      ['insufficient_quota', '429 Quota "tokens" exceeded', [429]]
    )
  })

  test('retries until a slot is free', async ({ assert }) => {
    const { completions, quotas, statuses } = await recipeApp()
    const slots = await quotas.reserve(acme, { jobs: 2 })
    const reply = completions.create(chat)
    await eventually(() => statuses.length > 0)
    await slots.release()
    await reply
    assert.deepEqual([statuses[0], statuses.at(-1)], [429, 200])
  })

  test('pays for one token if it leaves before the first', async ({ assert }) => {
    const client = new AbortController()
    const { completions, status } = await recipeApp(async (closed) => {
      client.abort()
      await closed
      await sleep(20)
    })
    await assert.rejects(() =>
      completions.create({ ...chat, stream: true }, { signal: client.signal })
    )
    await eventually(async () =>
      assert.containSubset(await status('tokens'), { used: 10, held: 0 })
    )
  })
})

test.group('the OpenAPI file', () => {
  test('has nothing beside a $ref, where generators would drop it', ({ assert }) => {
    const siblings = (value: any): string[] =>
      Object.entries(typeof value === 'object' && value ? value : {}).flatMap(([key, inner]) =>
        '$ref' in value && key !== '$ref' ? [key] : siblings(inner)
      )
    assert.deepEqual(siblings(openapi), [])
  })

  test('generates a client that compiles, with every field of a meter', async ({ assert }) => {
    await createClient({
      input: structuredClone(openapi),
      output: `${FOLDER}/admin`,
      logs: { level: 'silent', file: false },
    })
    const usage = write(
      'admin.ts',
      `import { snapshot, tenant } from './admin/index.js'
      const path = { tenantId: 'acme' }
      const [meter] = (await tenant({ path })).data!.data.meters
      const [status] = (await snapshot({ path })).data!.data.statuses
      export const fields: [string, string | null, number, number] =
        [meter.state, meter.freesAt, meter.used, status.used]`
    )
    const program = ts.createProgram([usage], {
      strict: true,
      skipLibCheck: true,
      module: ts.ModuleKind.ESNext,
      moduleResolution: ts.ModuleResolutionKind.Bundler,
      target: ts.ScriptTarget.ESNext,
      types: [],
    })
    const errors = ts.getPreEmitDiagnostics(program)
    assert.deepEqual(
      errors.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, ' ')),
      []
    )
  })
})
