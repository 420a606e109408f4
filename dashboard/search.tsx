import type { VNode } from 'preact'
import { useEffect } from 'preact/hooks'
import type { SearchResult } from '../src/admin/replies.js'
import { toQuery, useResource } from './api.js'
import { go, linkTo, submitted } from './navigation.js'
import { Empty, Loaded, Notice, Panel, Table, TenantLink, Title } from './parts.js'

/** Without `tenants.search`, only a whole id finds a tenant. */
export function SearchForm({ searches }: { searches: boolean }): VNode {
  const label = searches ? 'Tenant id or name' : 'Tenant id'
  function submit(event: Event): void {
    const { text } = submitted(event)
    go(searches ? linkTo('search', { text }) : linkTo('tenant', { id: text }))
  }
  return (
    <form role="search" onSubmit={submit}>
      <input name="text" aria-label={label} placeholder={label} autocapitalize="off" required />
      <button>{searches ? 'Find' : 'Open'}</button>
    </form>
  )
}

export function SearchView({ text }: { text: string }): VNode {
  const found = useResource<SearchResult>(`/search${toQuery({ text })}`)
  const only = found.value?.meta.exact && found.value.data.length === 1 && found.value.data[0].id
  useEffect(() => void (only && location.replace(linkTo('tenant', { id: only }))), [only])

  return (
    <>
      <Title text="Find a tenant" />
      <Loaded from={found}>
        {({ data, meta }) => (
          <Panel title={`Matches for “${text}”`}>
            {meta.hasMore && (
              <Notice tone="plain">
                These are the first {data.length}. Type more to narrow them.
              </Notice>
            )}
            {data.length === 0 ? (
              <Empty>No tenant matches.</Empty>
            ) : (
              <Table heads={['Tenant', 'Id']}>
                {data.map((tenant) => (
                  <tr key={tenant.id}>
                    <th scope="row" class="name">
                      <TenantLink tenant={tenant} />
                    </th>
                    <td data-label="Id">
                      <bdi>{tenant.id}</bdi>
                    </td>
                  </tr>
                ))}
              </Table>
            )}
          </Panel>
        )}
      </Loaded>
    </>
  )
}
