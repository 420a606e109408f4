// A move that kills its own process at a step.
import { runMove } from './scene.js'

const [from, to, lastStep] = JSON.parse(process.argv[2])
await runMove(from, to, {
  onProgress: (step, keys) => step === lastStep && keys > 0 && process.kill(process.pid, 'SIGKILL'),
})
