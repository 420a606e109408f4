-- How usage falls with time. The twin of core/counters/algorithms.ts, which describes the functions.
--
-- Takes: names (floor, ceil, max, min, NEVER, HOUR), request (now), windows (carried_over, trailing_reset_at)
-- Gives: clear_tally, algorithms, amount_since

-- `newest` is the start of the tally's newest window.
local function amount_in(tally, newest, start)
  if newest == start then return tally.last end
  return tally.first == start and tally.sum or 0
end

local function add_to_window(tally, newest, start, amount)
  if newest == start then
    if amount < -tally.last then amount = -tally.last end
    tally.last = tally.last + amount
  elseif tally.first == start then
    amount = max(amount, -tally.sum)
    tally.sum = tally.sum + amount
  elseif amount <= 0 then
    return 0
  elseif newest < start then
    tally.first, tally.sum, tally.at, tally.last = newest, tally.last, start, amount
  else
    tally.first, tally.sum = start, amount
  end
  return amount
end

local function clear_tally(tally)
  tally.last, tally.at, tally.first, tally.sum, tally.older, tally.count = 0, 0, 0, 0, '', 0
end

local algorithms = {}

function algorithms.fixed(rule)
  local start, finish = rule.start, rule.finish
  local function ending() return finish end
  return {
    usage = function(tally) return amount_in(tally, tally.at, start) end,
    counts = function(at) return at >= start and now < finish end,
    add = function(tally, _, amount) return add_to_window(tally, tally.at, start, amount) end,
    lower_by = function(tally, amount) add_to_window(tally, tally.at, start, -amount) end,
    falls_to = ending,
    reset_at = ending,
    idle_at = function() return max(finish, now) end,
  }
end

algorithms.period = algorithms.fixed

-- `tally.at` is the time of the last charge.
function algorithms.weighted(rule)
  local step, start = rule.step, rule.current

  local function amount_at(tally, time) return amount_in(tally, tally.at - tally.at % step, time) end
  local function add_at(tally, time, amount) return add_to_window(tally, tally.at - tally.at % step, time, amount) end

  local function usage(tally)
    if now - tally.at >= step then return 0 end
    return amount_at(tally, start) + carried_over(rule, start - step, amount_at(tally, start - step))
  end

  return {
    usage = usage,
    counts = function(at) return now < at - at % step + 2 * step end,
    add = function(tally, at, amount)
      if amount > 0 and at - tally.at >= step then clear_tally(tally) end
      local moved = add_at(tally, at - at % step, amount)
      if amount > 0 then tally.at = max(tally.at, at) end
      return moved
    end,
    lower_by = function(tally, amount)
      local target = usage(tally) - amount
      if amount + add_at(tally, start, -amount) == 0 then return end
      local kept = floor(target * step / (rule.reset - now))
      add_at(tally, start - step, min(0, kept - amount_at(tally, start - step)))
    end,
    falls_to = function(tally, target)
      local current = amount_at(tally, start)
      local time = current > target and start + 2 * step - floor(target * step / current)
        or start + step - floor((target - current) * step / amount_at(tally, start - step))
      return min(time, tally.at + step)
    end,
    reset_at = function() return rule.reset end,
    idle_at = function() return rule.idle end,
  }
end

-- An older bucket is stored as its amount and the gap to the next one, in MessagePack. The two common cases,
-- a gap of one hour and an amount of 1, take a single number.
local function encode_bucket(amount, gap)
  if gap == HOUR then return cmsgpack.pack(-amount) end
  if amount == 1 and gap > 0 then return cmsgpack.pack(gap) end
  return cmsgpack.pack(0, amount, gap % HOUR == 0 and -gap / HOUR or gap)
end

local function read_bucket(tally, offset, time)
  local after, number = cmsgpack.unpack_one(tally.older, offset)
  if number < 0 then return after, -number, time + HOUR end
  if number > 0 then return after, 1, time + number end
  local next_offset, amount, gap = cmsgpack.unpack_limit(tally.older, 2, after)
  return next_offset, amount, time + (gap < 0 and -gap * HOUR or gap)
end

local function push_bucket(tally, time, amount)
  if tally.last > 0 then
    if tally.count == 0 then tally.first = tally.at end
    tally.older = tally.older .. encode_bucket(tally.last, time - tally.at)
    tally.sum, tally.count = tally.sum + tally.last, tally.count + 1
  end
  tally.at, tally.last = time, amount
end

-- Changes a past bucket, for a refund or a charge delayed by an outage. Rewrites only those from `time` on.
local function rewrite_buckets(tally, time, amount)
  local offset, at, kept, kept_sum = 0, tally.first, 0, 0
  local before = { offset = 0 }
  while kept < tally.count and at < time do
    before.offset, before.at = offset, at
    offset, before.amount, at = read_bucket(tally, offset, at)
    kept, kept_sum = kept + 1, kept_sum + before.amount
  end
  local later = {}
  for _ = kept + 1, tally.count do
    local bucket = { at }
    offset, bucket[2], at = read_bucket(tally, offset, at)
    later[#later + 1] = bucket
  end
  later[#later + 1] = { tally.at, tally.last }

  tally.older, tally.count = tally.older:sub(1, before.offset), max(0, kept - 1)
  tally.at, tally.last = before.at or 0, before.amount or 0
  tally.sum = kept_sum - tally.last
  if tally.count == 0 then tally.first = 0 end

  local left = amount
  for _, bucket in ipairs(later) do
    if left > 0 and bucket[1] > time then
      push_bucket(tally, time, left)
      left = 0
    elseif bucket[1] >= time then
      local part = max(left, -bucket[2])
      bucket[2], left = bucket[2] + part, left - part
    end
    if bucket[2] > 0 then push_bucket(tally, bucket[1], bucket[2]) end
  end
  return amount - left
end

-- The total of a trailing window's buckets from `time` on.
local function amount_since(tally, time)
  if tally.at < time then return 0 end
  local since, offset, at = tally.last + tally.sum, 0, tally.first
  for _ = 1, tally.count do
    if at >= time then break end
    local amount
    offset, amount, at = read_bucket(tally, offset, at)
    since = since - amount
  end
  return since
end

function algorithms.trailing(rule)
  local step, life = rule.step, rule.life
  local capacity = min(max(rule.ceiling, 1000), 100000)

  local function falls_to(tally, target)
    local used, offset, time = tally.last + tally.sum, 0, tally.first
    for _ = 1, tally.count do
      local amount, next_time
      offset, amount, next_time = read_bucket(tally, offset, time)
      used = used - amount
      if used <= target then return time + life end
      time = next_time
    end
    return tally.at + life
  end

  return {
    usage = function(tally, clock)
      local oldest = clock - life
      if tally.at <= oldest then
        if tally.last + tally.sum > 0 then clear_tally(tally) end
      elseif tally.count > 0 and tally.first <= oldest then
        local offset = 0
        while tally.count > 0 and tally.first <= oldest do
          local amount
          offset, amount, tally.first = read_bucket(tally, offset, tally.first)
          tally.sum, tally.count = tally.sum - amount, tally.count - 1
        end
        if tally.count > 0 then tally.older = tally.older:sub(offset + 1)
        else tally.first, tally.sum, tally.older = 0, 0, '' end
      end
      return tally.last + tally.sum
    end,
    counts = function(at, clock) return at - at % step > clock - life end,
    add = function(tally, at, amount)
      local time = at - at % step
      if amount <= 0 then
        if time ~= tally.at or tally.last <= -amount then return rewrite_buckets(tally, time, amount) end
      elseif tally.count >= capacity then
        local grid = ceil(life / 1000)
        time = ceil(time / grid) * grid
      end
      if time > tally.at then
        push_bucket(tally, time, amount)
      elseif time == tally.at or at >= now then
        tally.last = tally.last + amount
      else
        rewrite_buckets(tally, time, amount)
      end
      return amount
    end,
    lower_by = function(tally, amount)
      local last = falls_to(tally, amount) - life
      rewrite_buckets(tally, last, -amount - rewrite_buckets(tally, last + step, -amount))
    end,
    falls_to = falls_to,
    reset_at = function(tally) return trailing_reset_at(rule, tally.last, tally.at, tally.first, tally.count > 0) end,
    idle_at = function() return rule.idle end,
  }
end

-- `tally.first` is when the usage reaches zero, and `tally.sum` is the part of a unit that has refilled.
function algorithms.bucket(rule)
  local step, rate = rule.step, rule.rate

  local function drained(tally, time)
    time = time or now
    if time >= tally.first then return 0, 0 end
    if time <= tally.at then return tally.last, tally.sum end
    local progress = (time - tally.at) * rate + tally.sum
    local units = floor(progress / step)
    if units >= tally.last then return 0, 0 end
    return tally.last - units, max(0, progress - units * step)
  end

  local function drained_at(units, spare, time)
    if units <= 0 then return time end
    return min(NEVER, time + ceil((units * step - spare) / rate))
  end

  local function falls_to(tally, target)
    local used, spare = drained(tally)
    return min(tally.first, drained_at(used - target, spare, now))
  end

  return {
    usage = drained,
    counts = function(at) return now - at < rule.life end,
    add = function(tally, at, amount)
      local time = amount > 0 and at < now and min(now, max(at, tally.at)) or now
      local used, spare = drained(tally, time)
      amount = max(amount, -used)
      tally.last, tally.sum, tally.at = used + amount, spare, time
      tally.first = drained_at(tally.last, spare, time)
      return amount
    end,
    falls_to = falls_to,
    reset_at = function(tally)
      local time = max(now, falls_to(tally, 0))
      return time == NEVER and 0 or time
    end,
    idle_at = function(tally) return max(tally.first, now + rule.life) end,
  }
end

function algorithms.level()
  return {
    usage = function(tally) return tally.last end,
    counts = function() return true end,
    add = function(tally, _, amount)
      amount = max(amount, -tally.last)
      tally.last = tally.last + amount
      return amount
    end,
    falls_to = function() return NEVER end,
    reset_at = function() return 0 end,
    idle_at = function(tally) return tally.last > 0 and NEVER or now end,
  }
end
