-- A long list inside a value, stored as pages, so that an operation decodes only the pages that it needs. The
-- others are copied as bytes. buckets.lua and credit_lists.lua each have their own kind of page.
--
-- A list has the `count` and `sum` of all its items, a time `at`, and the pages that have been read so far. A
-- page that has changed has a function to `write` it. Any other has its place in the list's `source`.
--
-- A list that has a `key` is the end of that key's value, of which `source` is only the front.
--
-- Takes: names (pack, unpack_struct, sub), work (batch_work)
-- Gives: paged_list

-- Most lists of grants and payments are empty, so they share one table, which must not be changed.
local paged_list = { EMPTY = { count = 0, sum = 0 } }

local LIST_HEAD, LIST_HEAD_SIZE = '<I3I3dd', 22

-- An operation that needs more than this is likely to need it all.
local LONGEST_FRONT = 6000

function paged_list.new()
  return { count = 0, sum = 0 }
end

-- Returns the list and the position after it. A nil in a constructor makes room, which is cheaper than growing.
-- `key` is given if `source` may be only the front of its value.
function paged_list.read(source, offset, key)
  local size, count, sum, at, from = unpack_struct(LIST_HEAD, source, offset)
  local stop = from + size
  local is_cut = stop > #source + 1
  assert(size > 0 and (key or not is_cut), 'a list is cut short')
  return { nil, count = count, sum = sum, at = at, source = source, unread = from, stop = stop, key = is_cut and key },
    stop
end

-- Makes sure that the list's `source` has the bytes before `position`.
function paged_list.reach(list, position)
  if not list.key or position <= #list.source + 1 then return end
  if position > LONGEST_FRONT or position >= list.stop then
    position = list.stop
    -- It may well be rewritten too, which happens only once the batch has been decided.
    batch_work.add_rewrite(position)
  end
  local source = redis.pcall('GETRANGE', list.key, '0', position - 2)
  batch_work.add_read(#source)
  assert(#source == position - 1, 'a list is cut short')
  list.source, list.key = source, position < list.stop and list.key
end

-- The page at `place`, which must be at most one past those that have been read.
function paged_list.page(list, place, read_page)
  local from = list.unread
  if list[place] or not from then return list[place] end
  local page, after = read_page(list.source, from)
  assert(after <= list.stop, 'a page is cut short')
  page.from, page.to = from, after
  list[place], list.unread = page, after < list.stop and after
  return page
end

function paged_list.last(list, read_page)
  while list.unread do paged_list.page(list, #list + 1, read_page) end
  return list[#list]
end

-- A list of pieces to `put` more in and `join`.
function paged_list.pieces(first)
  return { first, nil, nil, nil, nil, nil, nil, nil, nil, nil }
end

-- The length of the pieces in `out` after the first `skipped`.
function paged_list.size(out, skipped)
  local size = 0
  for i = skipped + 1, #out do size = size + #out[i] end
  return size
end

-- Adds the list's bytes to `out`, with each stretch of unchanged pages as one piece. If the list has a `key`, it
-- adds them only as far as the last changed page.
function paged_list.put(out, list, at)
  local head, from, to = #out + 1, false, false
  local size = list.key and list.stop - paged_list.size(out, 0) - LIST_HEAD_SIZE - 1
  out[head] = ''
  for place = 1, #list do
    local page = list[place]
    if from and (page.write or page.from ~= to) then out[#out + 1], from = sub(list.source, from, to - 1), false end
    if page.write then out[#out + 1] = page.write(page) else from, to = from or page.from, page.to end
  end
  if not list.key and from and list.unread == to then
    out[#out + 1] = sub(list.source, from, list.stop - 1)
  elseif not list.key then
    if from then out[#out + 1] = sub(list.source, from, to - 1) end
    if list.unread then out[#out + 1] = sub(list.source, list.unread, list.stop - 1) end
  end
  out[head] = pack(LIST_HEAD, size or paged_list.size(out, head), list.count, list.sum, at)
end

-- table.concat goes over a large piece several times, and one expression only once. There are at least two.
function paged_list.join(out)
  if out[11] then return table.concat(out) end
  if not out[5] then return out[1] .. out[2] .. (out[3] or '') .. (out[4] or '') end
  for i = #out + 1, 10 do out[i] = '' end
  return out[1] .. out[2] .. out[3] .. out[4] .. out[5] .. out[6] .. out[7] .. out[8] .. out[9] .. out[10]
end
