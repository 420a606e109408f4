#!lua flags=allow-oom
-- Hands a partition's journal to the ledger in segments, and compacts it while the ledger is unreachable. That
-- frees memory, so this script has to run on a full server too.
--
-- Takes: head (call, LINES, CHANGED, SEALED, SAVED, SEGMENT, PACKED, head, steps, save_head, is_intact, is_current)

--#include head

local PAGE_BYTES, SEGMENT_BYTES, MOST_PAGES, COPIES_PER_PAGE = 256 * 1024, 4 * 1024 * 1024, 500, 500

-- One page of a list's entries, starting at `from` and ending before `to`, and about how many bytes it has.
local function page_of(list, from, to)
  local page, bytes, stride = {}, 0, 1
  while bytes < PAGE_BYTES and from + #page < to do
    for _, entry in ipairs(call('LRANGE', list, from + #page, math.min(to, from + #page + stride) - 1)) do
      page[#page + 1], bytes = entry, bytes + #entry + 100
    end
    stride = math.min(2 * stride, list == PACKED and 1 or 32)
  end
  return page, bytes
end

local function is_sealed(id)
  return is_intact() and head.id == id
end

-- Drops any later ones, which are from a compaction that never ended.
local function keep_staged(count)
  if (head.staged or 0) <= count then return end
  call('LTRIM', PACKED, 0, count - head.staged - 1)
  head.staged = count
end

-- Finds how many of PACKED's pages fill a segment, a few in each run. Returns true once that is known.
local function measure()
  local from, bytes, to = head.measured or 0, head.bytes or 0, math.min(head.packed, MOST_PAGES)
  if from >= to or bytes >= SEGMENT_BYTES then return true end
  local pages, more = page_of(PACKED, from, to)
  head.measured, head.bytes = from + #pages, bytes + more
  save_head()
end

-- A segment has the lines up to one instant and the keys as they were then, so the ledger always holds a state
-- that Redis once had. Only a long backlog is cut into several segments. Returns whether it took all the lines.
local function seal_next(id)
  keep_staged(0)
  -- Its pages stay in PACKED until it is dropped, because moving them would take them through Lua.
  head.taken, head.measured, head.bytes = head.measured or 0, nil, nil
  head.final = math.max(head.final, head.taken)
  local takes_all = head.taken == head.packed
  if takes_all then
    head.merged, head.added = 0, 0
    call('RENAME', LINES, SEGMENT)
    call('RPUSH', LINES, '')
  end
  call('RENAME', CHANGED, SEALED)
  call('HSET', CHANGED, '', '')
  head.sequence, head.id, head.count = head.sequence + 1, id, call('LLEN', SEGMENT)
  save_head()
  return takes_all
end

-- Returns 0 if the data has to be verified, 1 if the step has to be run again, nil if the journal is empty, or else
-- the segment's id, its sequence number, and 1 if it is the last.
function steps.seal(sequence, recorded, id)
  if not is_current(sequence, recorded) then
    if head then
      head.server = ''
      save_head()
    end
    return 0
  end
  if head.id then return { head.id, head.sequence, 0 } end
  if head.packed == 0 and call('LLEN', LINES) + call('HLEN', CHANGED) == 2 then return false end
  if not measure() then return 1 end
  local is_last = seal_next(id) and not head.cursor
  return { id, head.sequence, is_last and 1 or 0 }
end

-- The next three steps return nil if the segment is gone.
function steps.lines(id, from)
  if not is_sealed(id) then return false end
  from = tonumber(from)
  if from < head.taken then return (page_of(PACKED, from, head.taken)) end
  return (page_of(SEGMENT, from - head.taken, head.count))
end

function steps.copies(id, cursor)
  return is_sealed(id) and call('HSCAN', SEALED, cursor, 'COUNT', COPIES_PER_PAGE)
end

-- Takes pairs of a key and its expiry, which is blank if it was deleted. Forgets more expired keys than it adds.
function steps.register(id, now, ...)
  if not is_sealed(id) then return false end
  local found = call('HSCAN', SAVED, head.swept or '0', 'COUNT', select('#', ...) + 20)
  local gone, fields = {}, found[2]
  now = tonumber(now)
  for i = 1, #fields, 2 do
    if fields[i] ~= '' and struct.unpack('<d', fields[i + 1]) <= now then gone[#gone + 1] = fields[i] end
  end
  if gone[1] then call('HDEL', SAVED, unpack(gone)) end
  call('HSET', SAVED, ...)
  for i = 4, #ARGV, 2 do
    if ARGV[i + 1] == '' then call('HDEL', SAVED, ARGV[i]) end
  end
  head.swept = found[1]
  save_head()
  return 1
end

function steps.drop(id)
  if not is_sealed(id) then return 0 end
  call('UNLINK', SEGMENT, SEALED)
  call('HSET', SEALED, '', '')
  if head.taken > 0 then call('LTRIM', PACKED, head.taken, -1) end
  head.packed, head.final = head.packed - head.taken, head.final - head.taken
  head.recorded, head.id, head.count, head.taken = id, nil, 0, nil
  save_head()
  return 1
end

-- PACKED starts with `final` pages, which are never read again. The others are merged with the new lines only once
-- as many bytes have been added as their last merge left, so the total work is linear.
-- Returns the head's version, the range of pages to merge, and the length of LINES.
function steps.loose()
  if not is_intact() or call('LLEN', LINES) == 1 then return false end
  local merges = head.added >= head.merged or head.packed - head.final > MOST_PAGES / 2
  return { head.era .. head.edits, merges and head.final or head.packed, head.packed, call('LLEN', LINES) }
end

local function is_unchanged(version)
  return is_intact() and head.era .. head.edits == version
end

function steps.page(version, list, from, to)
  return is_unchanged(version) and page_of(list == 'packed' and PACKED or LINES, tonumber(from), tonumber(to))
end

-- Adds a page after the first `place` staged ones. Returns the new version, which stops any other compaction.
function steps.stage(version, place, page)
  if not is_unchanged(version) then return false end
  keep_staged(tonumber(place))
  call('RPUSH', PACKED, page)
  head.staged = place + 1
  save_head()
  return head.era .. head.edits
end

-- Replaces what `loose` named with the `count` staged pages. The first `final` of them are for good.
function steps.pack(version, from, length, count, final, final_bytes, other_bytes)
  if not is_unchanged(version) then return 0 end
  from = tonumber(from)
  keep_staged(tonumber(count))
  call('LTRIM', LINES, length - 1, -1)
  call('LSET', LINES, 0, '')
  -- A list can lose items from its middle only by their value.
  for place = from, head.packed - 1 do call('LSET', PACKED, place, '') end
  if from < head.packed then call('LREM', PACKED, from - head.packed, '') end

  if from == head.final then
    head.final, head.merged, head.added = from + final, tonumber(other_bytes), 0
  else
    head.added = head.added + final_bytes + other_bytes
  end
  head.packed, head.staged = from + count, nil
  if from < (head.measured or 0) then head.measured, head.bytes = nil, nil end
  save_head()
  return 1
end

return steps[ARGV[1]](unpack(ARGV, 2))
