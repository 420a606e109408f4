// Delivers what the ledger has, in a process of its own.
import { stripeMeters } from '../../src/delivery/stripe.js'
import { open } from '../ledger/setup.js'
import { clientFor } from './stripe_mock.js'

const [sql, port, team] = JSON.parse(process.argv[2])
const stripe = stripeMeters({
  client: clientFor(port),
  customer: ({ stripeId }) => stripeId,
  meters: { tokens: { event: 'token_overage', send: 'overage' } },
})
const { quotas } = await open({ sql, find: () => team, ledger: { destinations: { stripe } } })
await quotas.deliver()
process.exit()
