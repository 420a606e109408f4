import { text } from 'node:stream/consumers'
import type { HttpContext } from '@adonisjs/core/http'
import { quoteAll } from '../core/errors.js'
import { InvalidInputException } from '../core/exceptions.js'

/**
 * As the id in a path, this means that the real id is in `?id=`. Some ids need that: a path cannot
 * hold `..`, and some proxies refuse `%2F`.
 */
const ID_IN_QUERY = '-'

export type RequestInput = { id: string; fields: unknown }

export function isRead({ request }: HttpContext): boolean {
  return ['GET', 'HEAD'].includes(request.method())
}

/** Reads the raw URL, because routers differ in how often they decode a parameter. */
function tenantIdInPath(path: string, pattern: string): string {
  const names = pattern.split('/')
  if (!names.includes(':tenantId')) return ''
  const segments = path.split('/').filter(Boolean)
  try {
    return decodeURIComponent(segments.at(names.lastIndexOf(':tenantId') - names.length)!)
  } catch {
    throw new InvalidInputException("The tenant's id must be percent-encoded UTF-8")
  }
}

/** Parses the raw text, because a body parser may be absent, or may turn `""` into `null`. */
async function readBody({ request }: HttpContext): Promise<unknown> {
  const { headers, readableDidRead } = request.request
  if (!headers['transfer-encoding'] && !Number(headers['content-length'])) return {}
  const raw = request.raw() ?? (readableDidRead ? null : await text(request.request))
  if (raw === '') return {}
  if (!request.is(['json', '+json'])) {
    throw new InvalidInputException('Send the body as JSON, with "Content-Type: application/json"')
  }
  try {
    return JSON.parse(raw ?? '')
  } catch {
    throw new InvalidInputException('The body is not valid JSON')
  }
}

/** A read's fields are its query, and a write's are its body. */
export async function readInput(ctx: HttpContext): Promise<RequestInput> {
  const [path, ...search] = ctx.request.request.url!.split('?')
  const query = new URLSearchParams(search.join('?'))
  const repeated = [...query.keys()].find((name) => query.getAll(name).length > 1)
  if (repeated !== undefined) throw new InvalidInputException(`"${repeated}" is given twice`)

  let id = tenantIdInPath(path, ctx.route!.pattern)
  if (id === ID_IN_QUERY) {
    id = query.get('id') ?? id
    query.delete('id')
  }
  if (isRead(ctx)) return { id, fields: Object.fromEntries(query) }
  if (query.size > 0) {
    throw new InvalidInputException(`Send ${quoteAll(query.keys())} in the body, not in the URL`)
  }
  return { id, fields: await readBody(ctx) }
}
