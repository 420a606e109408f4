import type { Components } from '../service/compose.js'

export type HttpParts = Pick<
  Components,
  | 'settings'
  | 'plans'
  | 'resolver'
  | 'admission'
  | 'refunds'
  | 'leases'
  | 'observer'
  | 'reporter'
  | 'background'
>

/** What the middleware take from the container. */
export class HttpBinding {
  #runtime: { current: HttpParts }

  constructor(runtime: { current: HttpParts }) {
    this.#runtime = runtime
  }

  get parts(): HttpParts {
    return this.#runtime.current
  }
}
