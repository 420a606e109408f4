import { useEffect, useState } from 'preact/hooks'
import { toQuery, type Fields } from './api.js'

type View = 'overview' | 'tenant' | 'subject' | 'plans'

export function linkTo(view: View, fields: Fields = {}): string {
  return `#/${view}${toQuery(fields)}`
}

export function usePlace(): { hash: string; view: string; fields: Fields } {
  const [hash, setHash] = useState(location.hash)
  useEffect(() => {
    const update = (): void => setHash(location.hash)
    update()
    addEventListener('hashchange', update)
    return () => removeEventListener('hashchange', update)
  }, [])
  const [view, ...query] = hash.slice(2).split('?')
  const fields = Object.fromEntries(new URLSearchParams(query.join('?')))
  return { hash, view: view || 'overview', fields }
}

/** Takes over a form's submission, and gives its fields. */
export function submitted(event: Event): Record<string, string> {
  event.preventDefault()
  const entries = [...new FormData(event.currentTarget as HTMLFormElement)]
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]))
}
