import { PASSWORD, VISITORS, apiKeyOf } from '../database/customers.js'
import { startApp, type RunningApp } from '../demo/start_app.js'
import { tour } from '../demo/tour.js'

function thingsToTry({ url, token }: RunningApp): string {
  const [, tenant] = VISITORS
  const key = `-H 'x-api-key: ${apiKeyOf(tenant)}'`
  return `
The app is still running. Ctrl+C stops it.

  Dashboard       ${url}/admin/multitenancy
                  any user name, with the password ${token}
  Reach a limit   curl -i ${key} -X POST ${url}/reports
  Stream tokens   curl -N ${key} -d 'prompt=each word costs one token' ${url}/completions
  Usage by model  curl ${key} ${url}/usage/models
  See the usage   curl ${key} ${url}/usage
  Fail to log in  curl -i -d 'account=${tenant}&password=wrong' ${url}/login
                  five times, and then not even "${PASSWORD}" gets in`
}

console.log(`Starting the example app on ${process.env.REDIS_URL ? 'Redis' : 'SQLite'}`)
const app = await startApp()
try {
  await tour(app)
} catch (error) {
  await app.stop()
  throw error
}

if (process.stdout.isTTY) {
  console.log(thingsToTry(app))
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void app.stop())
} else {
  await app.stop()
}
