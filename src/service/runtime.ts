import type { Components } from './compose.js'

/** The components in use: the app's own or, under `quotas.fake()`, the fake's. */
export class Runtime {
  readonly real: Components
  current: Components

  constructor(components: Components) {
    this.real = this.current = components
  }

  restore(): void {
    const fake = this.current
    if (fake === this.real) return
    this.current = this.real
    fake.discard()
    const database = fake.environment.ledger?.database
    if (database) void this.real.background.run("A fake's tables remain", () => database.close())
  }
}
