export type * from './config/types.js'
export type * from './core/operations.js'
export type * from './core/types.js'
export type {
  DeliverySummary,
  Destination,
  FailedDelivery,
  SendFailure,
  UsageChange,
} from './delivery/types.js'
export type * from './stores/contract.js'
