// Faults in which the ledger's database is out of reach.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Proxy } from '../../helpers/proxy.js'
import { redisCut, restart } from './redis.js'
import { briefly, onLinks, within, type Faults, type Outage, type Scene } from './scene.js'

const onSql = (harm: (proxy: Proxy) => unknown) => onLinks(({ sql }) => [sql], harm)

export const sqlCut = onSql((proxy) => proxy.cut())
export const sqlBlackHole = onSql((proxy) => proxy.blackHole())

/** Long enough for each process to miss a flush. */
const overAFlush = (outage: Outage) => (scene: Scene) =>
  outage(scene, () => sleep(1100 + scene.random(1000)))

export const SQL_FAULTS: Faults = {
  'sql-cut': overAFlush(sqlCut),
  'sql-black-hole': overAFlush(sqlBlackHole),
  'sql-cut+cut': briefly(within(sqlCut, redisCut)),
  'sql-cut+restart': briefly(within(sqlCut, restart)),
  'sql-black-hole+restart': briefly(within(sqlBlackHole, restart)),
  // Here SQL is back first.
  'cut+sql-cut': briefly(within(redisCut, sqlCut)),
}
