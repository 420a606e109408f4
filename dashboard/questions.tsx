import { write, type Fields } from './api.js'
import type { Question } from './confirm.js'

export function toUnblock(who: Fields, quota: string): Question {
  return {
    title: `Unblock ${who.subject}`,
    text: `Its ${quota} usage goes to 0 and any block is lifted. No one else's changes.`,
    verb: 'Unblock',
    async act() {
      await write('POST', '/subjects/reset', { ...who, quota })
      return `${who.subject} is unblocked.`
    },
  }
}
