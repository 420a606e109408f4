import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import type { HttpContext } from '@adonisjs/core/http'
import vine from '@vinejs/vine'
import { TOKEN_PRICES } from '../prices.js'

export const MOST_TOKENS = 200

const validator = vine.create({ prompt: vine.string().trim().minLength(1) })
const modelValidator = vine.create({ model: vine.enum(Object.keys(TOKEN_PRICES)).optional() })

/** The price depends on it, so it is checked before anything is reserved. */
export async function modelOf({ request }: HttpContext): Promise<{ model: string }> {
  const { model = 'small' } = await request.validateUsing(modelValidator)
  return { model }
}

/** Stands in for a language model: it gives the prompt back, one word at a time. */
async function* generate(prompt: string): AsyncGenerator<string> {
  for (const word of prompt.split(/\s+/, MOST_TOKENS)) {
    await sleep(20)
    yield `${word} `
  }
}

export default class CompletionsController {
  async create({ request, response, quota }: HttpContext): Promise<void> {
    const { prompt } = await request.validateUsing(validator)

    async function* metered(): AsyncGenerator<string> {
      for await (const token of generate(prompt)) {
        quota.report({ tokens: 1, keyTokens: 1 })
        yield token
      }
    }
    response.type('text').stream(Readable.from(metered()))
  }
}
