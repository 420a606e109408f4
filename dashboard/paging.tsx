// Pages within a panel of the tenant's page.
import type { VNode } from 'preact'
import { useState } from 'preact/hooks'

const PER_PAGE = 10

export function PageButtons(props: {
  page: number
  pages?: number
  hasMore: boolean
  onPage: (page: number) => void
}): VNode | null {
  const { page, pages, hasMore, onPage } = props
  if (page === 1 && !hasMore) return null
  return (
    <div class="actions">
      <button aria-disabled={page === 1} onClick={() => page > 1 && onPage(page - 1)}>
        Previous
      </button>
      <span class="muted">
        Page {page}
        {pages && ` of ${pages}`}
      </span>
      <button aria-disabled={!hasMore} onClick={() => hasMore && onPage(page + 1)}>
        Next
      </button>
    </div>
  )
}

/** Shows a list that has been loaded whole a page at a time. */
export function usePages<T>(all: T[] = []): { rows: T[]; pager: VNode } {
  const [wanted, setPage] = useState(1)
  const pages = Math.ceil(all.length / PER_PAGE)
  const page = Math.max(1, Math.min(wanted, pages))
  return {
    rows: all.slice((page - 1) * PER_PAGE, page * PER_PAGE),
    pager: <PageButtons page={page} hasMore={page < pages} onPage={setPage} />,
  }
}
