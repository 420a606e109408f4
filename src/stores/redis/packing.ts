/** What the step `loose` of `lua/segments.lua` returns. */
export type LooseRange = [version: Buffer, from: number, to: number, length: number]

const bytesOf = (pages: string[]): number =>
  pages.reduce((sum, page) => sum + Buffer.byteLength(page), 0)

/**
 * Puts compacted pages in place of a range. Megabytes in one script would hold Redis up, so each
 * page is sent by itself, and a last step swaps them in. Stops if the journal changes meanwhile.
 */
export async function replaceLoose(
  step: (...args: (string | Buffer)[]) => Promise<Buffer | null>,
  [first, from, , length]: LooseRange,
  final: string[],
  rest: string[]
): Promise<void> {
  const pages = [...final, ...rest]
  let version: Buffer | null = first
  for (const [place, page] of pages.entries()) {
    version = await step('stage', version, `${place}`, page)
    if (!version) return
  }
  const numbers = [from, length, pages.length, final.length, bytesOf(final), bytesOf(rest)]
  await step('pack', version, ...numbers.map(String))
}
