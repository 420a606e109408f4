import type { Life } from './fleet.js'

/** What was done to a run and when, for finding the cause of a mismatch. */
export function startTimeline() {
  const start = Date.now()
  const notes: { at: number; text: string }[] = []

  return {
    note: (text: string) => void notes.push({ at: Date.now(), text }),

    /** The notes with the processes' warnings and errors. Repeats between two notes are counted. */
    print(lives: Life[]) {
      const logs = lives.flatMap(({ name, deltas }) =>
        deltas.flatMap(({ at, logs: texts = {} }) =>
          Object.keys(texts).map((text) => ({ at, text: `    ${name}: ${text}`, isLog: true }))
        )
      )
      const lines: { at: number; text: string; times: number }[] = []
      const seen = new Map<string, (typeof lines)[number]>()
      for (const event of [...notes, ...logs].sort((a, b) => a.at - b.at)) {
        if (!('isLog' in event)) seen.clear()
        const line = seen.get(event.text) ?? { ...event, times: 0 }
        if (line.times++ === 0) lines.push(line)
        seen.set(event.text, line)
      }
      return lines
        .map(({ at, text, times }) => {
          const seconds = ((at - start) / 1000).toFixed(2).padStart(7)
          return `${seconds} s  ${text}${times > 1 ? ` (${times} times)` : ''}`
        })
        .join('\n')
    },
  }
}
