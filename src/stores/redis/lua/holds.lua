-- A balance's holds: a sorted set of "<amount> <lease>", scored by the time each lapses. The balance stores
-- their total and bounds on those times (next_lapse, last_lapse).
--
-- Those three numbers fully describe a single (`lone`) hold, so it needs no set. When a second hold moves it
-- into the set, its lease is unknown, so it is named "<amount> <time>". Holds that came from the SQL store have no
-- lease either, and are named "<amount> <time>.<number>".
--
-- Takes: names (KEYS, call, max, min, format, sub, NEVER), formats (formats), request (now, value_count),
--   algorithms (work)
-- Gives: HOLD_MARGIN, holds_between, add_hold, drop_hold, drop_lapsed_holds

local MOST_DROPPED = 500

local HOLD_MARGIN = formats.HOLD_MARGIN

-- Formatting is slow, and a batch mostly formats the same few numbers.
local formatted = {}

local function integer_text(number)
  formatted[number] = formatted[number] or format('%d', number)
  return formatted[number]
end

local function hold_name(entry, lease)
  local key = KEYS[lease]
  return integer_text(entry.held) .. ' ' .. sub(key, key:find('}r:', 1, true) + 3)
end

local function lone_hold_name(held, lapses_at)
  return integer_text(held) .. ' ' .. integer_text(lapses_at)
end

-- The names and times of the holds with these ranks, alternating. The times may be text.
local function holds_between(entry, first, last)
  local balance = entry.balance
  if balance.lone then return first == 0 and { lone_hold_name(balance.held, 0), balance.next_lapse } or {} end
  local found = call('ZRANGE', KEYS[value_count + entry.holds], first, last, 'WITHSCORES')
  work.add(#found / 2)
  return found
end

local function add_hold(entry, lease, lapses_at)
  local balance, key = entry.balance, KEYS[value_count + entry.holds]
  if balance.held == 0 then
    balance.held, balance.next_lapse, balance.last_lapse, balance.lone = entry.held, lapses_at, lapses_at, true
    return
  end
  if balance.lone then
    call('UNLINK', key)
    call('ZADD', key, integer_text(balance.next_lapse), lone_hold_name(balance.held, balance.next_lapse))
  end
  call('ZADD', key, integer_text(lapses_at), hold_name(entry, lease))
  if balance.lone or lapses_at > balance.last_lapse then
    balance.last_lapse = max(balance.last_lapse, lapses_at)
    call('PEXPIRE', key, integer_text(balance.last_lapse - now + HOLD_MARGIN))
  end
  balance.held, balance.next_lapse, balance.lone = balance.held + entry.held, min(balance.next_lapse, lapses_at), false
end

local function drop_moved_hold(key, held, lapses_at)
  local start, time = lone_hold_name(held, lapses_at) .. '.', integer_text(lapses_at)
  for _, name in ipairs(call('ZRANGEBYSCORE', key, time, time)) do
    if sub(name, 1, #start) == start then return call('ZREM', key, name) end
  end
end

local function drop_hold(entry, lease, lapses_at)
  local balance, key = entry.balance, KEYS[value_count + entry.holds]
  if balance.held == 0 or entry.held == 0 then return false end
  if balance.lone then
    if balance.held ~= entry.held or balance.next_lapse ~= lapses_at then return false end
  elseif call('ZREM', key, hold_name(entry, lease)) == 0
    and call('ZREM', key, lone_hold_name(entry.held, lapses_at)) == 0
    and not drop_moved_hold(key, entry.held, lapses_at) then
    return false
  end
  balance.held = balance.held - entry.held
  return true
end

-- Returns false if more holds have lapsed than one operation may clear, or than the batch has time for.
local function drop_lapsed_holds(entry, is_out_of_time)
  local balance, key = entry.balance, KEYS[value_count + entry.holds]
  if balance.last_lapse <= now then
    if not balance.lone then call('UNLINK', key) end
    balance.held = 0
    return true
  end
  if is_out_of_time then return false end
  local lapsed = call('ZRANGEBYSCORE', key, '-inf', integer_text(now), 'LIMIT', 0, MOST_DROPPED)
  for i = 1, #lapsed do balance.held = balance.held - tonumber(lapsed[i]:match('^%d+')) end
  work.add(#lapsed)
  if #lapsed > 0 then call('ZREMRANGEBYRANK', key, 0, #lapsed - 1) end
  balance.next_lapse = tonumber(holds_between(entry, 0, 0)[2] or NEVER)
  if balance.next_lapse == NEVER then balance.held = 0 end
  return balance.next_lapse > now
end
