import { QuotaError, invalidConfig, show } from '../core/errors.js'
import type { AnyTenant } from '../core/types.js'
import type { Settings } from '../service/settings.js'
import { findTenant, meansNoSuchRow, tenantLabel } from './lookups.js'
import type { SearchResult } from './replies.js'
import { validate } from './validators.js'

const MOST_RESULTS = 20

async function askApp(settings: Settings, text: string): Promise<AnyTenant[]> {
  // "!" is the escape because each database reads a backslash in its own way.
  const pattern = `%${text.replace(/[!%_[]/g, '!$&')}%`
  let found: unknown
  try {
    // One more than is shown tells whether there are more.
    found = (await settings.searchTenants?.(text, { pattern, limit: MOST_RESULTS + 1 })) ?? []
  } catch (error) {
    if (meansNoSuchRow(error)) return []
    const message = `"tenants.search" threw an error for ${show(text)}`
    throw new QuotaError('E_TENANT_LOOKUP_FAILED', message, 500, { cause: error })
  }
  if (Array.isArray(found) && found.every((one) => (one?.id ?? '') !== '')) return found
  throw invalidConfig('tenants.search', 'return a list of tenants, each with an id')
}

/** The tenant with this very id, and then those that `tenants.search` finds. */
export async function searchTenants(settings: Settings, input: unknown): Promise<SearchResult> {
  const { text } = validate.search(input)
  const trimmed = text.trim()
  const [exact, others] = await Promise.all([
    findTenant(settings, text).then(
      (one) => one ?? (trimmed === text ? null : findTenant(settings, trimmed))
    ),
    askApp(settings, trimmed),
  ])
  const all = [
    ...new Map([exact ?? [], others].flat().map((one) => [String(one.id), one])).values(),
  ]
  return {
    data: all.slice(0, MOST_RESULTS).map((one) => tenantLabel(settings, one)),
    meta: { exact: !!exact, hasMore: all.length > MOST_RESULTS },
  }
}
