-- Finds the period that an operation belongs to. The twin of core/counters/periods.ts.
--
-- Takes: names (max, min, NEVER, HOUR, DAY), request (now), algorithms (pages, clear_tally),
--   records (decode_period), credits (SETTLING_TIME), rollover (rollover), notes (notes)
-- Gives: RENEWAL_GAP, all_periods, periods_of, find_period, period_around, new_period, add_period, move_window,
--   pack_periods

--#include notes

local MOST_PERIODS, MOST_ALIASES, RENEWAL_GAP = 100, 8, 1000

local function kept_until(period, rule)
  local is_long = rule.kind == 'period'
  local settles = period.payments.count + period.cleared_payments.count > 0 or rule.ledger and not is_long
  return period.finish + max(settles and SETTLING_TIME or 0, is_long and rule.keep or 0)
end

-- Decodes the earlier periods too, and drops those that are no longer kept.
local function all_periods(periods, rule)
  while periods.unread do decode_period(periods) end
  local i = 1
  while periods[i] do
    local rolls_on = rule.rollover and (not periods[i + 1] or kept_until(periods[i + 1], rule) > now)
    if kept_until(periods[i], rule) <= now and not rolls_on then table.remove(periods, i)
    elseif rule.kind == 'period' then break
    else i = i + 1 end
  end
  return periods
end

-- Decodes at least the latest period.
local function periods_of(counter, rule)
  local periods = counter.periods or counter.packed or {}
  if periods.unread and not periods[1] then
    decode_period(periods)
    -- The shortcut updates only the counter's `last`, so that is the latest period's true usage.
    if counter.note then notes.settle(counter.note, periods[1], counter.last) end
    if periods.is_long then periods[1].used = counter.last end
  end
  counter.periods = periods
  if periods.unread and kept_until(periods[1], rule) > now then return periods end
  return all_periods(periods, rule)
end

local function is_known_by(period, start)
  if period.start == start or period.id == start then return true end
  for _, alias in ipairs(period.aliases) do
    if alias == start then return true end
  end
end

-- The position of the last period that had started by `at`, or 0.
local function started_by(periods, at)
  local place = #periods
  while place > 0 and periods[place].start > at do place = place - 1 end
  return place
end

local function is_in_other_zone(period, rule, at)
  local shift = rule.start - period.start
  return shift < DAY and shift % (HOUR / 4) == 0 and math.abs(rule.finish - period.finish - shift) <= HOUR
    and at - rule.start >= DAY
end

-- Whether the answer of `find_period` cannot be a period before this one.
local function hides_earlier(period, rule, at)
  return period.id <= at and (rule.kind ~= 'period' or period.start <= at and is_known_by(period, rule.start))
end

local function find_period(periods, rule, at, limits_at, insists)
  if periods.unread and not hides_earlier(periods[#periods], rule, at) then all_periods(periods, rule) end
  local is_long, known = rule.kind == 'period', false
  for i = #periods, 1, -1 do
    local period = periods[i]
    if is_known_by(period, is_long and rule.start or at - at % DAY) and (not known or period.id <= at) then
      known = period
      if period.id <= at then break end
    end
  end
  local running = is_long and periods[started_by(periods, at)]
  if not running or at >= running.finish then return known end

  if rule.guessed or limits_at < min(at, running.changed_at) then return known or running end
  if known then return (insists or known.finish <= at) and running or known end
  return (rule.start <= running.first_at or is_in_other_zone(running, rule, at)) and running
end

local function period_around(rule, at)
  if rule.kind == 'period' then return rule.start, rule.finish end
  return at - at % DAY, at - at % DAY + DAY
end

-- Returns the period as it would start, and the counter's periods.
local function new_period(counter, rule, at, limits_at)
  local start, finish = period_around(rule, at)
  local x, periods = counter.extra, all_periods(periods_of(counter, rule), rule)
  local period = {
    id = start, start = start, finish = finish, aliases = {}, first_at = NEVER, limit = min(rule.limit, NEVER),
    changed_at = limits_at, used = 0, overage = 0, payments = pages.EMPTY, last_reset_at = 0, generation = 0,
    cleared = 0, cleared_payments = pages.EMPTY, prepaid = 0, rolled_used = 0, rolled_cleared = 0,
    rolled = rollover.from(periods[started_by(periods, at)], start, rule),
  }
  if x and x.last_reset_at >= start and x.last_reset_at < finish then
    period.last_reset_at, period.generation = x.last_reset_at, x.generation
  end
  return period, periods
end

local function add_period(counter, rule, at, limits_at)
  local period, periods = new_period(counter, rule, at, limits_at)
  if #periods >= MOST_PERIODS then table.remove(periods, 1) end
  table.insert(periods, started_by(periods, at) + 1, period)
  return period
end

local function add_alias(period, start)
  if is_known_by(period, start) then return end
  if #period.aliases >= MOST_ALIASES then table.remove(period.aliases, 1) end
  table.insert(period.aliases, start)
end

local function move_window(period, rule, at, insists)
  local start, finish = period.start, period.finish
  if not rule.guessed and (insists or start == rule.start or not is_known_by(period, rule.start)) then
    period.start, period.finish = rule.start, rule.finish
    add_alias(period, start)
  elseif at >= finish then
    period.finish = rule.finish
  end
  return period.start ~= start or period.finish ~= finish
end

-- Prepares the counter's periods for encoding. Returns true if its next charge needs the full rules, or else any note.
local function pack_periods(counter, rule)
  local periods, is_long = counter.periods, rule.kind == 'period'
  local last, till = periods[#periods], periods.unread and periods.kept_until or 0
  if is_long then clear_tally(counter) end
  counter.packed = last and periods or false
  if not last then return false end
  for _, period in ipairs(periods) do till = max(till, kept_until(period, rule)) end
  periods.kept_until, periods.is_long = till, is_long
  if not is_long then return last.finish > now end
  counter.last, counter.at, counter.first, counter.sum = last.used, last.start, last.finish, last.limit
  if last.overage > 0 or last.id ~= last.start or last.first_at > now then return true end
  return (last.rolled[1] or last.rolled_used > 0 or last.payments.count > 0) and (notes.of(last) or true)
end
