-- One counter during one operation. The twin of counters/counter.ts.
--
-- An entry has: index, counter, rule, meter, amount, held, holds, used (against the plan, when the
-- operation began) and, once there is more to report than usage, `result`.

local MOST_HOLDS_WALKED = 100

local NO_EXTRA, NO_RESULT = extra_of({}), { retry_at = 0, moved = 0, paid = {} }
local changed = {}

local function counter_at(index)
  local counter = decode_counter(values[index])
  counters[index], counter.last = counter, lasts[index] or counter.last
  return counter
end

local function save_counter(index, counter, rule)
  if not counter.rule then changed[#changed + 1] = index end
  counter.rule = rule
end

local function save(entry)
  save_counter(entry.index, entry.counter, entry.rule)
end

local function result_of(entry)
  entry.result = entry.result or { retry_at = 0, moved = 0, paid = {} }
  return entry.result
end

local function record(entry, at, amount, covered)
  if entry.rule.ledger then journal(entry.rule, entry.index, at, amount, covered) end
end

local function clear(counter, at)
  local x = extra_of(counter)
  clear_tally(counter)
  x.paid, x.generation, x.reset_at = false, x.generation + 1, max(x.reset_at, at)
end

local function follow_group(counter, index)
  local group = (counters[index] or counter_at(index)).extra
  if not group or group.generation + group.reset_at <= extra_of(counter).seen then return end
  counter.extra.seen, counter.extra.blocked_until = group.generation + group.reset_at, 0
  clear(counter, group.reset_at)
end

-- Returns false if the operation has to be sent again.
local function bring_up_to_date(entry, x)
  if x.grants[1] then drop_dead_grants(x) end
  if x.held == 0 then return true end
  if entry.holds == 0 and not x.lone then return false end
  if x.next_lapse > now then return true end
  save(entry)
  return drop_lapsed_holds(entry)
end

local function covered_of(entry, x)
  return x.paid and entry.meter.usage(x.paid) or 0
end

local function fits(entry, amount)
  local room, x = entry.rule.ceiling - entry.used, entry.counter.extra
  if x then
    if x.blocked_until > now then return false end
    room = max(0, room) - x.held + credits_of(x)
  end
  return amount <= room or amount == 0
end

local function overflows(entry, amount)
  local x = entry.counter.extra
  return amount > NEVER - entry.used - (x and covered_of(entry, x) + x.held or 0)
end

local function fits_at(entry, amount)
  local x = entry.counter.extra
  local held, credits = x and x.held or 0, x and credits_of(x) or 0
  local from, hold, grant = now, 0, 1
  while true do
    local lapse, freed
    if held > 0 then lapse, freed = hold_at(entry, hold < MOST_HOLDS_WALKED and hold or -1) end
    local expiring = x and x.grants[grant]
    local till = min(lapse or NEVER, expiring and expiring[3] or NEVER)
    local target = entry.rule.ceiling - held - amount + credits
    if credits - held >= amount or entry.used <= target then return from end
    if target >= 0 then
      local time = max(from, entry.meter.falls_to(entry.counter, target))
      if time < till then return time end
    end
    if till == NEVER then return NEVER end
    from = till
    if till == lapse then
      held, hold = hold < MOST_HOLDS_WALKED and held - freed or 0, hold + 1
    else
      credits, grant = credits - max(0, expiring[2]), grant + 1
    end
  end
end

local function refuse(entry, amount, writes)
  local x = entry.counter.extra
  local blocked_until = x and x.blocked_until or 0
  if entry.rule.block_for > 0 and blocked_until <= now then
    blocked_until = now + entry.rule.block_for
    if writes then
      extra_of(entry.counter).blocked_until = blocked_until
      save(entry)
    end
  end
  result_of(entry).retry_at = max(blocked_until, amount > 0 and fits_at(entry, amount) or 0, now + 1)
end

local function forgives(entry, at)
  local reset_at = entry.counter.extra.reset_at
  return at <= reset_at and (entry.rule.kind ~= 'period' or reset_at < entry.rule.finish)
end

local function charge(entry, amount, at)
  local meter, x, covered = entry.meter, entry.counter.extra, 0
  if at < now then
    local before_reset = x and at < x.reset_at
    if before_reset or not meter.counts(at) then
      return record(entry, at, amount, before_reset and forgives(entry, at) and amount or 0)
    end
  end
  if x and #x.grants > 0 then
    local excess = amount - max(0, entry.rule.limit - entry.used)
    if excess > 0 then result_of(entry).paid, covered = spend_credits(x, excess) end
    if covered > 0 then
      x.paid = x.paid or new_tally()
      meter.add(x.paid, at, covered)
    end
  end
  if amount > covered then meter.add(entry.counter, at, amount - covered) end
  record(entry, at, amount, covered)
  save(entry)
end

local function refund(entry, amount, at, origin)
  local meter, x, covered = entry.meter, extra_of(entry.counter), 0
  local was_reset = origin.generation ~= x.generation
  if origin.generation < 0 then was_reset = at < x.reset_at end
  local counts = not was_reset and meter.counts(at)

  for _, payment in ipairs(origin.paid) do
    covered = covered + payment[2]
    if payment[3] > now then add_credits(x, payment[1], payment[2], payment[3]) end
  end
  if counts and entry.rule.kind == 'bucket' then
    local left = origin.used - floor((now - at) * entry.rule.rate / entry.rule.step)
    meter.add(entry.counter, at, -max(0, min(amount, left)))
  elseif counts then
    local rest = amount + meter.add(entry.counter, at, covered - amount)
    local unowned = x.paid and -meter.add(x.paid, at, -rest) - covered or 0
    if unowned > 0 then
      local idle_at, id = meter.idle_at(entry.counter), nil
      for _, grant in ipairs(x.grants) do id = id or (grant[2] >= 0 and grant[1]) end
      add_credits(x, id or RETURNED .. whole(idle_at), unowned, idle_at)
      covered = covered + unowned
    end
  end
  result_of(entry).moved = -amount
  record(entry, at, -amount, was_reset and forgives(entry, at) and -amount or -covered)
  if counts or covered > 0 then save(entry) end
end

local function lower(entry, amount)
  result_of(entry).moved = entry.meter.add(entry.counter, now, -amount)
  record(entry, now, 0, 0)
  save(entry)
end

local function set(entry, value)
  result_of(entry).moved = value - entry.used - covered_of(entry, extra_of(entry.counter))
  clear(entry.counter, now)
  if value > 0 then entry.meter.add(entry.counter, now, value) end
  record(entry, now, 0, entry.used - value)
  save(entry)
end

-- A mark, the usage and the reset time. Mark 1 is followed by the rest of a reading.
local function reading(entry)
  local counter, meter = entry.counter, entry.meter
  local used, reset_at = meter.usage(counter), meter.reset_at(counter)
  if not counter.extra and not entry.result then return pack(PLAIN_READING, used, reset_at) end

  local x, result = counter.extra or NO_EXTRA, entry.result or NO_RESULT
  local covered = covered_of(entry, x)
  local text = pack('<BddddddddH', 1, used + covered, reset_at, covered, x.held, credits_of(x),
    x.generation, result.retry_at, result.moved, #result.paid)
  for i = 1, #result.paid do
    local payment = result.paid[i]
    text = text .. pack('<Bc0dd', #payment[1], payment[1], payment[2], payment[3])
  end
  return text
end

local function write_counters()
  for i = 1, #changed do
    local index = changed[i]
    local counter = counters[index]
    local rule, x = counter.rule, counter.extra
    local expires_at = rule.meter.idle_at(counter)
    if rule.kind ~= 'level' or (x and x.generation > 0) then expires_at = expires_at + rule.keep end
    if x then
      expires_at = max(expires_at, x.blocked_until,
        x.paid and rule.meter.idle_at(x.paid) + rule.keep or 0,
        x.held > 0 and x.last_lapse + HOLD_MARGIN or 0,
        #x.grants > 0 and x.grants[#x.grants][3] or 0)
    end
    write(index, encode_counter(counter, expires_at), expires_at)
  end
end
