import { useEffect, useState } from 'preact/hooks'
import { reload, toQuery, type Fields } from './api.js'

type View = 'overview' | 'search' | 'tenant' | 'subject' | 'plans' | 'deliveries'

/** `screen` is the same for all pages of one list. */
type Place = { hash: string; screen: string; view: string; fields: Fields }

export function linkTo(view: View, fields: Fields = {}): string {
  return `#/${view}${toQuery(fields)}`
}

/** Asking for the place that is open already loads it again. */
export function go(link: string): void {
  if (location.hash === link) reload()
  else location.hash = link
}

export function placeOf(hash: string): Place {
  const [name, ...query] = hash.slice(2).split('?')
  const view = name || 'overview'
  const fields = Object.fromEntries(new URLSearchParams(query.join('?')))
  const screen =
    view + toQuery({ ...fields, quota: undefined, page: undefined, refusedPage: undefined })
  return { hash, screen, view, fields }
}

/** The page is in the address, for Back and for links, but makes no step in the history. */
export function turnTo(field: 'page' | 'refusedPage', page: number): void {
  const { view, fields } = placeOf(location.hash)
  location.replace(
    linkTo(view as View, { ...fields, [field]: page > 1 ? String(page) : undefined })
  )
}

export function usePlace(): Place {
  const [hash, setHash] = useState(location.hash)
  useEffect(() => {
    const update = (): void => setHash(location.hash)
    update()
    addEventListener('hashchange', update)
    return () => removeEventListener('hashchange', update)
  }, [])
  return placeOf(hash)
}

/** Takes over a form's submission, and gives its fields. */
export function submitted(event: Event): Record<string, string> {
  event.preventDefault()
  const entries = [...new FormData(event.currentTarget as HTMLFormElement)]
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]))
}
