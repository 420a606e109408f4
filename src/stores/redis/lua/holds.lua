-- A balance's holds: a sorted set of "<amount> <lease>" by the time each lapses. The balance keeps
-- their total, and times that no hold lapses before (next_lapse) or after (last_lapse).
--
-- Those three say all there is about a `lone` hold, which therefore needs no set. When a second
-- hold moves it there, its lease is not known, so it is named "<amount> <time>".

local MOST_DROPPED = 500

-- Holds outlive their lease in real time, which can run ahead of a test's clock.
local HOLD_MARGIN = 60000

-- The calls of a batch mostly spell the same few numbers.
local spellings = {}

local function whole(number)
  spellings[number] = spellings[number] or format('%d', number)
  return spellings[number]
end

local function hold_name(entry, lease)
  local key = KEYS[lease]
  return whole(entry.held) .. ' ' .. sub(key, key:find('}r:', 1, true) + 3)
end

local function nameless(held, lapses_at)
  return whole(held) .. ' ' .. whole(lapses_at)
end

local function hold_at(entry, rank)
  local x = entry.balance
  if x.lone then return x.next_lapse, x.held end
  local found = call('ZRANGE', KEYS[entry.holds], rank, rank, 'WITHSCORES')
  if found[1] then return tonumber(found[2]), tonumber(found[1]:match('^%d+')) end
end

local function add_hold(entry, lease, lapses_at)
  local x, key = entry.balance, KEYS[entry.holds]
  if x.held == 0 then
    x.held, x.next_lapse, x.last_lapse, x.lone = entry.held, lapses_at, lapses_at, true
    return
  end
  if x.lone then
    call('UNLINK', key)
    call('ZADD', key, whole(x.next_lapse), nameless(x.held, x.next_lapse))
  end
  call('ZADD', key, whole(lapses_at), hold_name(entry, lease))
  if x.lone or lapses_at > x.last_lapse then
    x.last_lapse = max(x.last_lapse, lapses_at)
    call('PEXPIRE', key, whole(x.last_lapse - now + HOLD_MARGIN))
  end
  x.held, x.next_lapse, x.lone = x.held + entry.held, min(x.next_lapse, lapses_at), false
end

local function drop_hold(entry, lease, lapses_at)
  local x, key = entry.balance, KEYS[entry.holds]
  if x.held == 0 or entry.held == 0 then return false end
  if x.lone then
    if x.held ~= entry.held or x.next_lapse ~= lapses_at then return false end
  elseif call('ZREM', key, hold_name(entry, lease)) == 0
    and call('ZREM', key, nameless(entry.held, lapses_at)) == 0 then
    return false
  end
  x.held = x.held - entry.held
  return true
end

-- Returns false if more have lapsed than one call should clear.
local function drop_lapsed_holds(entry)
  local x, key = entry.balance, KEYS[entry.holds]
  if x.last_lapse <= now then
    if not x.lone then call('UNLINK', key) end
    x.held = 0
    return true
  end
  local lapsed = call('ZRANGEBYSCORE', key, '-inf', whole(now), 'LIMIT', 0, MOST_DROPPED)
  for i = 1, #lapsed do x.held = x.held - tonumber(lapsed[i]:match('^%d+')) end
  if #lapsed > 0 then call('ZREMRANGEBYRANK', key, 0, #lapsed - 1) end
  x.next_lapse = hold_at(entry, 0) or NEVER
  if x.next_lapse == NEVER then x.held = 0 end
  return x.next_lapse > now
end
