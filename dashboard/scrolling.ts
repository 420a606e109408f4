// The browser restores the scroll position before a screen's data has come, when it is too short.
import { placeOf } from './navigation.js'

const positions = new Map<string, number>()
let screen = placeOf(location.hash).screen
/** Where the screen has yet to be scrolled to. A link to a later page leads to that page's list. */
let wanted: number | 'list' | undefined = 'list'

function arrive(): void {
  const next = placeOf(location.hash)
  const isReturn = history.state === 'visited' || next.view === 'overview'
  history.replaceState('visited', '')
  if (next.screen === screen) return
  positions.set(screen, typeof wanted === 'number' ? wanted : scrollY)
  screen = next.screen
  wanted = (isReturn ? positions.get(screen) : undefined) ?? 'list'
}

function restore(): void {
  if (wanted === 'list') {
    const list = document.querySelector('[data-later-page]')?.closest('section')
    if (!list) return
    list.scrollIntoView()
    wanted = undefined
  } else if (wanted !== undefined) {
    scrollTo(0, wanted)
    if (Math.abs(scrollY - wanted) < 1) wanted = undefined
  }
}

/** Brings Back, and the Overview link, to the place that was left. */
export function keepScrollPositions(): void {
  history.scrollRestoration = 'manual'
  history.replaceState('visited', '')
  addEventListener('hashchange', arrive)
  // The operator has taken over.
  for (const type of ['wheel', 'pointerdown', 'keydown'])
    addEventListener(type, () => (wanted = undefined), { passive: true })
  new ResizeObserver(restore).observe(document.body)
}
