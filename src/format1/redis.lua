#!lua
-- The Redis side of the conversion from format 1. A move between stores reads and writes with it too.
--
-- KEYS[1]  the partition's progress: when its conversion ended (or 0), and until when old ids are valid
-- KEYS[..] depend on the step
-- ARGV     the name of a step, then its arguments

local SEGMENT_ENTRIES, ENTRIES_PER_PAGE = 200000, 200

local converted_at, ids_until = (redis.call('GET', KEYS[1]) or '0 0'):match('(%d+) (%d+)')

local function save_progress(at, till)
  redis.call('SET', KEYS[1], string.format('%d %d', at, math.max(tonumber(ids_until), tonumber(till))))
end

local steps = {}

function steps.progress()
  return { converted_at, ids_until }
end

-- Returns the next cursor and some keys, or nil if the host denies SCAN.
function steps.scan(cursor, pattern)
  local found = redis.pcall('SCAN', cursor, 'MATCH', pattern, 'COUNT', 1000)
  return not found.err and found
end

-- KEYS has pairs of a key and its set of holds. Returns the value and the set's members for each pair.
function steps.read()
  local found = {}
  for i = 2, #KEYS, 2 do
    found[i - 1], found[i] = redis.call('GET', KEYS[i]), redis.call('ZRANGE', KEYS[i + 1], 0, -1, 'WITHSCORES')
  end
  return found
end

-- In the next four steps, KEYS[2] is the old journal's head and KEYS[3] its entries. Segments are sealed and
-- dropped as in release 0.1, so nothing is lost if a process of that release writes again.
local function old_head()
  return cjson.decode(redis.call('GET', KEYS[2]) or '{}')
end

function steps.waiting()
  return redis.call('TYPE', KEYS[3]).ok == 'list' and 1 or 0
end

-- Returns the segment's id, or nil if the journal is empty. If the ledger has newer segments than this data,
-- it has already recorded these entries, so they are deleted.
function steps.seal(recorded)
  if steps.waiting() == 0 then return false end
  local head = old_head()
  if (head.sequence or -1) < tonumber(recorded) then
    redis.call('UNLINK', KEYS[3])
    return false
  end
  if head.count == 0 then
    head.count = math.min(redis.call('LLEN', KEYS[3]), SEGMENT_ENTRIES)
    head.sequence, head.edits = head.sequence + 1, head.edits + 1
    head.id = string.format('%s.%d', head.era, head.sequence)
    redis.call('SET', KEYS[2], cjson.encode(head))
  end
  return head.id
end

function steps.lines(id, from)
  local head = old_head()
  if head.id ~= id then return {} end
  return redis.call('LRANGE', KEYS[3], from, math.min(head.count, from + ENTRIES_PER_PAGE) - 1)
end

function steps.drop(id)
  local head = old_head()
  if head.id ~= id then return 0 end
  redis.call('LTRIM', KEYS[3], head.count, -1)
  head.count, head.id, head.edits = 0, nil, head.edits + 1
  redis.call('SET', KEYS[2], cjson.encode(head))
  return 1
end

-- KEYS[2] is the list of quotas that have balances. Then come `removed` old keys to delete, then the new
-- keys. ARGV has a value and a TTL for each new key. The value of a set of holds is a JSON array.
function steps.apply(till, quotas, keeps_existing, removed)
  if converted_at ~= '0' then return 0 end
  save_progress(0, till)
  local list = redis.call('GET', KEYS[2]) or ''
  for quota in quotas:gmatch('%S+') do
    if not (list .. ' '):find(' ' .. quota .. ' ', 1, true) then
      list = list .. ' ' .. quota
      redis.call('SET', KEYS[2], list)
    end
  end

  for i = 3 + removed, #KEYS do
    local key, value, ttl = KEYS[i], ARGV[2 * (i - removed)], ARGV[2 * (i - removed) + 1]
    if keeps_existing == '0' or redis.call('EXISTS', key) == 0 then
      if key:sub(-6) == '/holds' then
        for _, hold in ipairs(cjson.decode(value)) do redis.call('ZADD', key, hold[1], hold[2]) end
      else
        redis.call('SET', key, value)
      end
      if ttl ~= '' then redis.call('PEXPIRE', key, ttl) end
    end
  end
  for i = 3, 2 + removed do redis.call('UNLINK', KEYS[i]) end
  return 1
end

-- With the ledger on, KEYS[2] is the old journal's head and KEYS[3] the new one's.
function steps.finish(at, till, head)
  if converted_at ~= '0' then return 0 end
  if head ~= '' then redis.call('SET', KEYS[3], head, 'NX') end
  if KEYS[2] then redis.call('UNLINK', KEYS[2]) end
  save_progress(at, till)
  return 1
end

function steps.remove()
  for i = 2, #KEYS do redis.call('UNLINK', KEYS[i]) end
  return 1
end

-- Sets KEYS[2], and removes the keys after it.
function steps.put(value)
  steps.remove()
  return redis.call('SET', KEYS[2], value)
end

return steps[ARGV[1]](unpack(ARGV, 2, math.min(#ARGV, 5)))
