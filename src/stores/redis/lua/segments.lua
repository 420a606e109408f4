#!lua flags=allow-oom
-- Hands a partition's journal to the ledger in segments, and backs up and restores keys. Draining the journal
-- frees memory, so this script has to run on a full server too.
--
-- KEYS[1]  the head, as JSON (see docs/storage.md). Batches are refused while it is missing.
-- KEYS[2]  the journal's entries or, during a rebuild, the rebuild's id
-- KEYS[..] keys to back up or restore
-- ARGV     the name of a step, then its arguments

local SEGMENT_ENTRIES, PAGE_BYTES, STRIDE = 200000, 512 * 1024, 16

local stored = redis.call('GET', KEYS[1])
local head = stored and cjson.decode(stored)

local function save_head()
  redis.call('SET', KEYS[1], cjson.encode(head))
end

-- Changes with each restart and failover. Some hosts deny INFO.
local function server()
  local info = redis.pcall('INFO', 'server')
  return type(info) == 'string' and info:match('run_id:(%w+)') or ''
end

-- One page of entries, starting at `from` and ending before `to`.
local function page_of(from, to)
  local page, bytes = {}, 0
  while bytes < PAGE_BYTES and from + #page < to do
    for _, entry in ipairs(redis.call('LRANGE', KEYS[2], from + #page, math.min(to, from + #page + STRIDE) - 1)) do
      page[#page + 1], bytes = entry, bytes + #entry + 200
    end
  end
  return page
end

-- If the ledger has newer segments than this data, deletes the head, which forces a rebuild.
local function is_current(recorded)
  if head and head.sequence < tonumber(recorded) then
    redis.call('UNLINK', KEYS[1], KEYS[2])
    head = false
  end
  return head
end

-- Includes the server's id, because a restart may lose what has been restored so far.
local function rebuild_id()
  local id = not head and redis.pcall('GET', KEYS[2])
  return type(id) == 'string' and id .. server()
end

-- Leases are not backed up, so restored holds could never be released. Their total is the first number.
local function without_holds(value)
  return struct.pack('<d', 0) .. value:sub(9)
end

local steps = {}

-- Returns 1 if there has been no restart or failover since the data was last verified.
function steps.unbroken()
  return head and head.server ~= '' and head.server == server() and 1 or 0
end

-- Returns nil if the data is as new as the ledger, or else the id of the rebuild to join.
function steps.verify(recorded, id)
  if not is_current(recorded) then
    if not rebuild_id() then redis.call('SET', KEYS[2], id) end
    return rebuild_id()
  end
  head.server = server()
  save_head()
  return false
end

-- KEYS has pairs of a key and its set of holds, and ARGV a value and a TTL for each pair. Returns 0 if the
-- rebuild is over.
function steps.restore(rebuild)
  if rebuild ~= rebuild_id() then return 0 end
  for i = 3, #KEYS, 2 do
    local value, ttl = ARGV[i], ARGV[i + 1]
    redis.call('UNLINK', KEYS[i], KEYS[i + 1])
    if value ~= '' then
      redis.call('SET', KEYS[i], KEYS[i]:find('}a%a:') and without_holds(value) or value)
      if ttl ~= '' then redis.call('PEXPIRE', KEYS[i], ttl) end
    end
  end
  return 1
end

-- Ends a rebuild. `adopt` is 1 if the ledger has never seen this partition. The remaining arguments are the
-- quotas whose balances were restored, to add to the list in KEYS[3].
function steps.open(rebuild, sequence, adopt, ...)
  if rebuild ~= rebuild_id() then return 0 end
  if ... then redis.call('SET', KEYS[3], (redis.call('GET', KEYS[3]) or '') .. ' ' .. table.concat({ ... }, ' ')) end
  head = {
    era = rebuild:sub(1, 36), sequence = tonumber(sequence), server = server(), count = 0, edits = 0,
    cursor = adopt == '1' and '0' or nil,
  }
  redis.call('DEL', KEYS[2])
  save_head()
  return 1
end

-- Requests a backup of the next page of keys that existed before the ledger was turned on.
local function adopt(pattern, prefix_length)
  local found = redis.call('SCAN', head.cursor, 'MATCH', pattern, 'COUNT', 5000)
  local line = { 'b' }
  for _, key in ipairs(found[2]) do
    key = key:sub(prefix_length + 1)
    if key:find('^....[acl]%w*:[^:]+:[^:/]+$') or key:find('^....g:') then line[#line + 1] = key end
  end
  redis.call('RPUSH', KEYS[2], table.concat(line, '\t'))
  head.cursor = found[1] ~= '0' and found[1] or nil
end

-- Returns 0 if a rebuild is needed, nil if the journal is empty, or else the segment's id, its sequence
-- number, and 1 if it is the last. Entries restored from an old dump get the same id as before, so the ledger
-- never records them twice.
function steps.seal(recorded, pattern, prefix_length)
  if not is_current(recorded) then return 0 end
  if head.cursor and head.count == 0 then adopt(pattern, prefix_length) end
  local length = redis.call('LLEN', KEYS[2])
  if length == 0 then return false end
  if head.count == 0 then
    head.count = math.min(length, SEGMENT_ENTRIES)
    head.sequence, head.edits = head.sequence + 1, head.edits + 1
    head.id = string.format('%s.%d', head.era, head.sequence)
    save_head()
  end
  return { head.id, head.sequence, head.count == length and not head.cursor and 1 or 0 }
end

-- Returns nil if the segment is gone.
function steps.read(id, from)
  if not head or head.id ~= id then return false end
  return page_of(tonumber(from), math.min(head.count, redis.call('LLEN', KEYS[2])))
end

function steps.drop(id)
  if not head or head.id ~= id then return 0 end
  redis.call('LTRIM', KEYS[2], head.count, -1)
  head.count, head.id, head.edits = 0, nil, head.edits + 1
  save_head()
  return 1
end

-- Returns the head and a page of unsealed entries, leaving out the first `skip`.
function steps.waiting(skip)
  if not head then return false end
  local page = page_of(head.count + skip, redis.call('LLEN', KEYS[2]))
  return #page > 1 and { stored, page }
end

-- Replaces the entries that `waiting` returned, unless the head has changed since.
function steps.replace(expected, skip, count, text)
  if stored ~= expected then return 0 end
  for i = 0, count - 1 do redis.call('LSET', KEYS[2], head.count + skip + i, i == 0 and text or '') end
  redis.call('LREM', KEYS[2], count - 1, '')
  head.edits = head.edits + 1
  save_head()
  return 1
end

-- Returns each key's value and TTL, or nil if the segment is gone, since the data may then be stale.
function steps.backup(id)
  if not head or head.id ~= id then return false end
  local found = {}
  for i = 3, #KEYS do
    found[2 * i - 5], found[2 * i - 4] = redis.call('GET', KEYS[i]), redis.call('PTTL', KEYS[i])
  end
  return found
end

return steps[ARGV[1]](unpack(ARGV, 2))
