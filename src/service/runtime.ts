import type { Components } from './compose.js'

/** The components in use: the app's own or, under `quotas.fake()`, the fake's. */
export class Runtime {
  readonly real: Components
  current: Components

  constructor(components: Components) {
    this.real = this.current = components
  }

  restore(): void {
    if (this.current !== this.real) this.current.discard()
    this.current = this.real
  }
}
