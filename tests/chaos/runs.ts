import { EVICTION_FAULTS } from './faults/evictions.js'
import { FAILOVER_FAULTS } from './faults/failovers.js'
import { PROCESS_FAULTS } from './faults/processes.js'
import { REDIS_FAULTS, resharding, restart } from './faults/redis.js'
import { restartFaults, restartFromDump } from './faults/restarts.js'
import type { Faults } from './faults/scene.js'
import { SQL_FAULTS } from './faults/sql.js'
import * as topologies from './topologies.js'

export type Run = {
  start(processes: number): Promise<topologies.Topology>
  kinds: Faults
  faults: number
  /** How many the store has to answer. Degraded calls and 503s come on top. */
  decisions: number
  /** Redis loses writes that it has acknowledged. */
  forgets?: boolean
}

const durable = topologies.standalone(topologies.DURABLE)
const forgetful = { start: topologies.standalone(), forgets: true }
const failovers = { kinds: FAILOVER_FAULTS, forgets: true }

export const RUNS = {
  standalone: { start: durable, kinds: REDIS_FAULTS, faults: 48, decisions: 380_000 },
  cluster: {
    start: topologies.cluster,
    kinds: { ...REDIS_FAULTS, resharding },
    faults: 36,
    decisions: 100_000,
  },
  sql: { start: durable, kinds: SQL_FAULTS, faults: 6, decisions: 70_000 },
  dumps: { ...forgetful, kinds: restartFaults(restartFromDump), faults: 12, decisions: 80_000 },
  empty: { ...forgetful, kinds: restartFaults(restart), faults: 12, decisions: 80_000 },
  evictions: { ...forgetful, kinds: EVICTION_FAULTS, faults: 64, decisions: 180_000 },
  sentinel: { ...failovers, start: topologies.sentinel, faults: 11, decisions: 60_000 },
  replicas: { ...failovers, start: topologies.replicatedCluster, faults: 9, decisions: 50_000 },
  processes: { ...forgetful, kinds: PROCESS_FAULTS, faults: 8, decisions: 40_000 },
} satisfies Record<string, Run>
