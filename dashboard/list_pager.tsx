import type { VNode } from 'preact'
import type { Page } from '../src/admin/replies.js'
import { turnTo } from './navigation.js'
import { PageButtons } from './paging.js'

/** For a list that the app cuts into pages. `field` has the page in the address. */
export function ListPager(props: {
  meta: Page<unknown>['meta']
  field?: 'page' | 'refusedPage'
}): VNode {
  const { page, perPage, total } = props.meta
  const pages = Math.ceil(total / perPage) || 1
  return (
    <div data-later-page={page > 1 || undefined}>
      <PageButtons
        page={page}
        pages={page <= pages ? pages : undefined}
        hasMore={page < pages}
        onPage={(wanted) => turnTo(props.field ?? 'page', Math.min(wanted, pages))}
      />
    </div>
  )
}

export const PAST_THE_END = 'The list does not reach this page.'
