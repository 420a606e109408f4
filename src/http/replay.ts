import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import type { HttpContext } from '@adonisjs/core/http'
import type { QuotaRequest } from '../usage/quota_request.js'

/** A free replay runs the handler again, so their number is limited unless a route says so. */
export const FREE_REPLAYS = 3

function uploadsIn(value: unknown): { tmpPath?: string }[] {
  if (typeof value !== 'object' || value === null) return []
  return 'isMultipartFile' in value ? [value as {}] : Object.values(value).flatMap(uploadsIn)
}

/** The fingerprint that a repeat has to match. If the body cannot be read, no repeat is free. */
export async function replayTerms(
  { request }: HttpContext,
  free: number
): Promise<QuotaRequest['replay']> {
  const hash = createHash('sha256').update(`${request.method()} ${request.url(true)}\n`)
  const raw = request.raw()
  let isReadable = raw !== null || !request.hasBody() || request.header('content-length') === '0'

  if (isReadable) hash.update(raw ?? '')
  else if (request.is(['multipart'])) {
    const uploads = uploadsIn((request as { __raw_files?: unknown }).__raw_files)
    isReadable = request.request.readableEnded && uploads.every(({ tmpPath }) => tmpPath)
    hash.update(JSON.stringify(request.body()))
    for (const { tmpPath } of isReadable ? uploads : []) {
      for await (const chunk of createReadStream(tmpPath!)) hash.update(chunk)
    }
  }
  return { match: hash.digest('base64'), free: isReadable ? free : 0 }
}
