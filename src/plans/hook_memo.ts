import type { AnyTenant } from '../core/types.js'

type GetLimits = (tenant: AnyTenant, subjects: object) => unknown
type Asked = { subjects: object; wereRead: boolean; answer?: Promise<unknown> }

/** What the app's hooks have answered during one request, so that its middleware ask only once. */
export class HookMemo {
  #period: Promise<unknown> | undefined
  #limits: Asked | undefined

  period(tenant: AnyTenant, ask: (tenant: AnyTenant) => unknown): Promise<unknown> {
    return (this.#period ??= Promise.resolve(ask(tenant)))
  }

  /** A later middleware may bring a new subject. That matters only to a hook that looks at them. */
  async limits(tenant: AnyTenant, subjects: object, ask: GetLimits): Promise<unknown> {
    const last = this.#limits
    if (last) {
      const answer = await last.answer
      const isKnown = ([name, id]: [string, unknown]): boolean =>
        Reflect.get(last.subjects, name) === id
      if (!last.wereRead || Object.entries(subjects).every(isKnown)) return answer
      if (last !== this.#limits) return this.limits(tenant, subjects, ask)
    }

    const asked: Asked = { subjects: { ...subjects }, wereRead: false }
    const noting =
      <Args extends unknown[], Result>(read: (...args: Args) => Result) =>
      (...args: Args): Result => {
        asked.wereRead = true
        return read(...args)
      }
    const { get, has, ownKeys, getOwnPropertyDescriptor } = Reflect
    const watched = new Proxy(asked.subjects, {
      get: noting(get),
      has: noting(has),
      ownKeys: noting(ownKeys),
      getOwnPropertyDescriptor: noting(getOwnPropertyDescriptor),
    })
    // A query builder would run again each time that it is awaited.
    asked.answer = Promise.resolve(ask(tenant, watched))
    this.#limits = asked
    return asked.answer
  }
}
