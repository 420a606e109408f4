import { useEffect, useState } from 'preact/hooks'
import type * as replies from '../src/admin/replies.js'

/** A reply as JSON carries it: dates are text, and an unlimited amount is `null`. */
export type Json<T> = T extends Date
  ? string
  : T extends object
    ? { [Key in keyof T]: Key extends 'limit' | 'remaining' ? T[Key] | null : Json<T[Key]> }
    : T

export type Meter = Json<replies.Meter>
export type Refusal = Json<replies.Refusal>
export type PlanTable = Json<replies.PlanTable>
export type Fields = Record<string, string | undefined>
export type Resource<T> = { value?: T; error?: string }

const REFRESH_EVERY = 10_000
const CHANGED = 'quotas:changed'
const BASE = location.origin + location.pathname.replace(/\/$/, '')

export function toQuery(fields: Fields): string {
  const given = Object.entries(fields).filter((pair): pair is [string, string] => !!pair[1])
  return given.length > 0 ? `?${new URLSearchParams(given)}` : ''
}

/** The id goes in the query, where any text is safe. */
export function tenantPath(id: string, rest: string = '', fields: Fields = {}): string {
  return `/tenants/-${rest}${toQuery({ id, ...fields })}`
}

export function apiUrl(path: string): string {
  return BASE + path
}

async function request<T>(method: string, path: string, body?: object): Promise<T> {
  const response = await fetch(apiUrl(path), {
    method,
    headers: { 'accept': 'application/json', 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
    redirect: 'manual',
  }).catch(() => {
    throw new Error('The app is not answering.')
  })
  // A dialog tells from the status whether a write may have gone through.
  const failure = (message: string, status: number): Error =>
    Object.assign(new Error(message), { status })
  if (response.type === 'opaqueredirect') throw failure('You are signed out. Reload the page.', 401)
  const reply = await response.json().catch(() => undefined)
  if (response.ok && reply) return reply
  const { status } = response
  throw failure(reply?.errors?.[0]?.message ?? `The app answered with ${status}.`, status)
}

/** Reloads everything on the page afterwards, even after a failure, which may have been applied. */
export function write<T>(method: 'PUT' | 'POST', path: string, body: object): Promise<T> {
  return request<T>(method, path, body).finally(() => dispatchEvent(new Event(CHANGED)))
}

/** Polls while the page is visible. After an error, the last reply is kept along with the error. */
export function useResource<T>(path: string | null): Resource<Json<T>> {
  const [state, setState] = useState<Resource<Json<T>> & { path?: string }>({})

  useEffect(() => {
    if (path === null) return
    let latest = 0
    let waiting = false
    const load = async (): Promise<void> => {
      const turn = ++latest
      waiting = true
      const outcome = await request<Json<T>>('GET', path).then(
        (value) => ({ value, error: undefined }),
        (error: Error) => ({ error: error.message })
      )
      if (turn !== latest) return
      waiting = false
      setState((before) => ({ ...(before.path === path && before), ...outcome, path }))
    }
    void load()
    const timer = setInterval(() => document.hidden || waiting || load(), REFRESH_EVERY)
    addEventListener(CHANGED, load)
    return () => {
      latest++
      clearInterval(timer)
      removeEventListener(CHANGED, load)
    }
  }, [path])

  return state.path === path ? state : {}
}

/** Like `useResource`, for a reply of the form `{ data }`. */
export function useData<T>(path: string | null): Resource<Json<T>> {
  const { value, error } = useResource<{ data: T }>(path)
  return { value: value?.data, error }
}
