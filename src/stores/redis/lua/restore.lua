#!lua flags=allow-oom
-- Puts the ledger's backups back: all of them in a rebuild, or those of evicted keys. The keys that a step works
-- on follow the journal's own in KEYS.
--
-- Takes: head (call, HEAD, CHANGED, SEALED, SAVED, OWN_KEYS, head, steps, save_head, open_journal,
--   is_intact, is_current)

--#include head

-- Changes with each restart and failover. Some hosts deny INFO.
local function server()
  local info = redis.pcall('INFO', 'server')
  return type(info) == 'string' and info:match('run_id:(%w+)') or ''
end

-- During a rebuild, SAVED's blank field has its id, its cause and the server, since a restart may lose what has
-- been restored. Returns the first two.
local function rebuild_id()
  local id, cause, started_on = (not head and call('HGET', SAVED, '') or ''):match('(.+) (.+) (.*)')
  return started_on == server() and id, cause
end

local function put(key, value, ttl)
  if ttl == '' then call('SET', key, value) else call('SET', key, value, 'PX', ttl) end
end

-- Returns nil if data is missing. Otherwise the era, the server, 1 if there has been no restart or failover since
-- the data was last compared with the ledger, and 1 if the era began with an empty ledger.
function steps.state()
  if not is_intact() then return false end
  local id = server()
  return { head.era, id, id ~= '' and head.server == id and 1 or 0, head.first and 1 or 0 }
end

-- Returns nil if the data follows from the ledger's, or else the id and the cause of the rebuild to join.
-- `is_fresh` is 1 if the position has just been read from the ledger.
function steps.verify(sequence, recorded, is_fresh, id)
  if is_current(sequence, recorded) then
    if is_fresh == '1' then head.server = server() end
    save_head()
    return false
  end
  if rebuild_id() then return { rebuild_id() } end
  local cause = is_intact() and 'stale' or (head or call('EXISTS', SAVED) == 1) and 'evicted' or 'empty'
  call('UNLINK', HEAD, SAVED)
  call('HSET', SAVED, '', id .. ' ' .. cause .. ' ' .. server())
  return { id, cause }
end

-- The next three steps return nil if the rebuild is over. ARGV has a value, a TTL and an expiry for each key.
function steps.restore(rebuild)
  if rebuild ~= rebuild_id() then return false end
  for i = 1, #KEYS - OWN_KEYS do
    put(KEYS[OWN_KEYS + i], ARGV[3 * i], ARGV[3 * i + 1])
    call('HSET', SAVED, KEYS[OWN_KEYS + i], ARGV[3 * i + 2])
  end
  return 1
end

-- Deletes those of the keys that the ledger does not have.
function steps.clear(rebuild)
  if rebuild ~= rebuild_id() then return false end
  for i = OWN_KEYS + 1, #KEYS do
    if call('HEXISTS', SAVED, KEYS[i]) == 0 then call('UNLINK', KEYS[i]) end
  end
  return 1
end

-- `adopts` is 1 if Redis may have keys that were never backed up. The remaining arguments are the quotas whose
-- balances were restored, for the list that is the step's key.
function steps.open(rebuild, sequence, adopts, ...)
  if rebuild ~= rebuild_id() then return false end
  local list = call('GET', KEYS[OWN_KEYS + 1]) or ''
  for _, quota in ipairs({ ... }) do
    if not (list .. ' '):find(' ' .. quota .. ' ', 1, true) then list = list .. ' ' .. quota end
  end
  head = {
    era = rebuild, recorded = rebuild, sequence = tonumber(sequence), server = server(),
    first = sequence == '1' or nil, cursor = adopts == '1' and '0' or nil,
  }
  open_journal()
  if list ~= '' then
    call('SET', KEYS[OWN_KEYS + 1], list)
    call('HSET', CHANGED, KEYS[OWN_KEYS + 1], '\0' .. list)
  end
  return 1
end

-- Returns the next cursor and some keys, or nil if the host denies SCAN.
function steps.scan(cursor, pattern)
  local found = redis.pcall('SCAN', cursor, 'MATCH', pattern, 'COUNT', 1000)
  return not found.err and found
end

-- Returns where the search for keys from before the ledger has got to, or nil if it is over.
function steps.cursor()
  return is_intact() and (head.cursor or head.postponed) or false
end

-- Puts the search off until SCAN is allowed. A flush does not wait for it then.
function steps.postpone()
  if not (is_intact() and head.cursor) then return false end
  head.cursor, head.postponed = nil, head.cursor
  save_head()
  return 1
end

-- Has the keys backed up. With the last of them goes the key `complete`, which tells a rebuild that it has them all.
function steps.adopt(cursor, next_cursor, complete)
  if steps.cursor() ~= cursor then return false end
  for i = OWN_KEYS + 1, #KEYS do
    local value = redis.pcall('GET', KEYS[i])
    if type(value) == 'string' then call('HSET', CHANGED, KEYS[i], '\0' .. value) end
  end
  if next_cursor == '0' then call('HSET', CHANGED, complete, '\0' .. 1) end
  head.cursor, head.postponed = next_cursor ~= '0' and next_cursor or nil, nil
  save_head()
  return 1
end

local function last_segment()
  return is_intact() and (head.id or head.recorded) or ''
end

local function copy_of(key)
  return call('HGET', CHANGED, key) or call('HGET', SEALED, key)
end

-- Returns the last segment's id, and then each key's copy if that is newer than its backup.
function steps.copies()
  local found = { last_segment() }
  for i = OWN_KEYS + 1, #KEYS do found[#found + 1] = copy_of(KEYS[i]) end
  return found
end

-- Restores evicted keys, unless their backups have changed since `copies`. ARGV has that copy, a value and a TTL for
-- each key. A blank value means that the key has expired. Returns how many were restored.
function steps.revive(segment)
  if not is_intact() or last_segment() ~= segment then return 0 end
  local count = 0
  for i = 1, #KEYS - OWN_KEYS do
    local key, copy, value, ttl = KEYS[OWN_KEYS + i], unpack(ARGV, 3 * i, 3 * i + 2)
    if call('TYPE', key).ok ~= 'string' and (copy_of(key) or '') == copy then
      if value == '' then call('HSET', CHANGED, key, '') else put(key, value, ttl) end
      count = count + (value == '' and 0 or 1)
    end
  end
  return count
end

return steps[ARGV[1]](unpack(ARGV, 2, math.min(#ARGV, 1000)))
