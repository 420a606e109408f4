-- How usage falls with time. The twin of core/counters/algorithms.ts, which describes the functions.
--
-- Takes: names (floor, ceil, max, min, NEVER), request (now), windows (carried_over, trailing_reset_at),
--   work (batch_work), pages (paged_list), buckets (buckets)
-- Gives: work, pages, clear_tally, amount_since, algorithms

-- A function can have only 200 locals, so the block lets go of these files' own.
local work, pages, load_buckets, log
do
  --#include work
  --#include pages
  work, pages = batch_work, paged_list

  -- Redis builds every closure again on each run, so these wait until a rule has a trailing window.
  function load_buckets()
    --#include buckets
    return buckets
  end
end

local function clear_tally(tally)
  tally.last, tally.at, tally.first, tally.sum, tally.older, tally.count = 0, 0, 0, 0, '', 0
  if tally.pages then tally.pages = nil end
end

local function amount_since(tally, time)
  return (log or load_buckets()).since(tally, time)
end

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

function algorithms.trailing(rule)
  local step, life = rule.step, rule.life
  local capacity = min(max(rule.ceiling, 1000), 100000)
  log = log or load_buckets()

  return {
    usage = function(tally, clock)
      local oldest = clock - life
      if tally.pages or (tally.count > 0 and tally.first or tally.at) <= oldest and tally.last + tally.sum > 0 then
        log.expire(tally, oldest)
        if tally.pages then return tally.last + tally.sum + tally.pages.sum end
      end
      return tally.last + tally.sum
    end,
    counts = function(at, clock) return at - at % step > clock - life end,
    add = function(tally, at, amount)
      local time, count = at - at % step, tally.pages and tally.pages.count + tally.count or tally.count
      if amount <= 0 then
        if time ~= tally.at or tally.last <= -amount then return log.rewrite(tally, time, amount) end
      elseif count >= capacity then
        local grid = ceil(life / 1000)
        time = ceil(time / grid) * grid
      end
      if time > tally.at then
        log.push(tally, time, amount)
      elseif time == tally.at or at >= now then
        tally.last = tally.last + amount
      else
        log.rewrite(tally, time, amount)
      end
      return amount
    end,
    lower_by = function(tally, amount)
      local last = log.leaving(tally, amount)
      log.rewrite(tally, last, -amount - log.rewrite(tally, last + step, -amount))
    end,
    falls_to = function(tally, target) return log.leaving(tally, target) + life end,
    reset_at = function(tally)
      if tally.pages then return tally.pages.first + life end
      return trailing_reset_at(rule, tally.last, tally.at, tally.first, tally.count > 0)
    end,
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
