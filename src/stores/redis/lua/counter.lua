-- One counter and its balance during one operation. The twin of core/counters/counter.ts.
--
-- An entry comes from the request with index, rule, amount, held, guaranteed, unchecked, balance_index and
-- holds. Opening it adds counter, balance, algorithm, period and clock. It gets a `result` only if there is
-- more to report than its usage.
--
-- Takes: journal (new_line), names (KEYS, format, sub, pack, max, min, unpack, NEVER, HOUR, DAY, PLAIN_READING),
--   request (now, values), backups (is_journaled), storage (decoded, lasts, timed, write), algorithms (work, pages,
--   amount_since, clear_tally), records (extra_of, decode_counter, encode_counter, balance_from, write_balance), holds
--   (HOLD_MARGIN, drop_lapsed_holds), credits (SETTLING_TIME, open_credits, open_grants, drop_dead_grants,
--   add_payments, all_payments), periods (all_periods, periods_of, find_period, new_period, pack_periods), rollover
--   (rollover), retry_time (fits_at)
-- Gives: NO_EXTRA, op, entries, rolled_left, credits_of, list_grants, room_of, time_to_fit, counter_at, save_counter,
--   save, edit_balance, result_of, clear, reset_counter, must_wait, open_balance, open_counter, paid_usage, plan_usage,
--   included_room, forgivable, fits, overflows, refuse, reading, write_changed

--#include retry_time

local NO_EXTRA, NO_BALANCE = extra_of({}), balance_from()
local NO_RESULT = { retry_at = 0, moved = 0, low = 0, paid = {} }

-- The current operation and its entries. dispatch.lua refills these tables for each one.
local op, entries = {}, {}
local changed, changed_rules, changed_balances = {}, {}, {}

local function counter_at(index)
  local counter = decode_counter(values[index])
  if lasts[index] then counter.last, counter.at = lasts[index], timed[index] and now or counter.at end
  decoded[index] = counter
  return counter
end

local function save_counter(index, rule)
  if not changed_rules[index] then changed[#changed + 1] = index end
  changed_rules[index] = rule
end

local function save(entry)
  local x = entry.counter.extra
  if x and x.paid and entry.algorithm.usage(x.paid, entry.clock) == 0 then x.paid = false end
  local rule = entry.rule
  if rule.kind == 'level' and rule.ledger then
    local name = sub(KEYS[entry.index], rule.name_at)
    new_line('l\t' .. rule.ledger .. format('\t%d\t%d\t', now, entry.counter.last) .. name)
  end
  if rule.rollover and entry.period then rollover.roll_on(entry.period, entry.counter.periods, rule) end
  save_counter(entry.index, rule)
end

-- Returns the balance and marks it as changed.
local function edit_balance(entry)
  local index = entry.balance_index
  local balance = decoded[index] or balance_from()
  if not balance.is_changed then
    changed_balances[#changed_balances + 1] = index
    if work.is_large(values[index]) then work.add_rewrite(#values[index]) end
    -- The backup is always a whole copy.
    if is_journaled and balance.grants.key then work.add_rewrite(balance.grants.stop) end
  end
  decoded[index], entry.balance, balance.is_changed = balance, balance, true
  return balance
end

local function result_of(entry)
  entry.result = entry.result or { retry_at = 0, moved = 0, low = 0, paid = {} }
  return entry.result
end

local function clear(counter, at)
  local x = extra_of(counter)
  clear_tally(counter)
  x.paid, x.generation, x.last_reset_at = false, x.generation + 1, max(x.last_reset_at, at)
end

local function reset_counter(counter, at, periods)
  clear(counter, at)
  local x = counter.extra
  x.resets, x.blocked_until = x.resets + 1, 0
  for _, period in ipairs(periods) do
    period.cleared_payments = add_payments(period.cleared_payments, all_payments(period.payments))
    period.cleared, period.used, period.overage, period.payments = period.cleared + period.used, 0, 0, pages.EMPTY
    period.last_reset_at, period.generation = at, x.generation
    period.rolled_cleared, period.rolled_used = period.rolled_cleared + period.rolled_used, 0
  end
end

local function follow_group(counter, rule, index)
  local group = (decoded[index] or counter_at(index)).extra
  if not group or group.generation + group.last_reset_at <= extra_of(counter).seen then return end
  local running = {}
  for _, period in ipairs(counter.periods and all_periods(counter.periods, rule) or running) do
    if period.finish > group.last_reset_at then running[#running + 1] = period end
  end
  counter.extra.seen = group.generation + group.last_reset_at
  reset_counter(counter, group.last_reset_at, running)
end

-- Whether costly work has to go to a later batch. Pending operations never do, since their order matters.
local function must_wait()
  return work.is_over() and not op.rare.slot
end

-- Returns false if the operation has to be sent again.
local function open_balance(entry)
  local index = entry.balance_index
  local balance = decoded[index] or values[index] and balance_from(index)
  entry.balance = balance or NO_BALANCE
  if not balance then return true end
  decoded[index] = balance
  -- Dropping grants from a long list reads all of it, so the next call should not have to do that again.
  local is_long = balance.grants.key
  if balance.grants.count > 0 and drop_dead_grants(balance) and is_long then edit_balance(entry) end
  if balance.held == 0 then return true end
  if entry.holds == 0 and not balance.lone then return false end
  if balance.next_lapse > now then return true end
  edit_balance(entry)
  return drop_lapsed_holds(entry, must_wait())
end

local function open_counter(entry, group)
  local rule, counter = entry.rule, decoded[entry.index] or counter_at(entry.index)
  entry.counter, entry.algorithm, entry.clock, entry.result = counter, rule.algorithm, now, false
  entry.period = (counter.periods or counter.packed)
    and find_period(periods_of(counter, rule), rule, op.at, op.limits_at, op.type == 'refresh')
  if op.at < now and rule.billed and entry.amount > 0 then
    local paid = counter.extra and counter.extra.paid
    entry.clock = min(now, max(op.at, counter.at, paid and paid.at or 0))
  end
  if group > 0 and (values[group] or decoded[group]) then follow_group(counter, rule, group) end
end

local function paid_usage(entry)
  if entry.rule.kind == 'period' then
    return entry.period and entry.period.payments.sum + entry.period.rolled_used or 0
  end
  local x = entry.counter.extra
  return x and x.paid and entry.algorithm.usage(x.paid, entry.clock) or 0
end

local function plan_usage(entry)
  if entry.rule.kind == 'period' then return entry.period and entry.period.used - paid_usage(entry) or 0 end
  return (entry.algorithm.usage(entry.counter, entry.clock))
end

-- Rolled-over allowance is there before a period's first charge.
local function period_or_new(entry)
  return entry.period or entry.rule.rollover and new_period(entry.counter, entry.rule, op.at, op.at)
end

local function rolled_left(entry)
  local period = period_or_new(entry)
  if not (period and period.rolled[1]) then return 0 end
  return max(0, rollover.left(period) - rollover.spent_later(period, entry.counter.periods, entry.rule))
end

local function credits_of(entry)
  return open_credits(entry.balance) + rolled_left(entry)
end

local function list_grants(entry)
  local period = period_or_new(entry)
  local list = period and rollover.grants(period, entry.rule) or {}
  for grant in open_grants(entry.balance) do list[#list + 1] = grant end
  return list
end

local function room_of(entry, limit)
  return max(0, max(0, limit - plan_usage(entry)) - entry.balance.held + credits_of(entry))
end

local function included_room(entry, limit)
  local since = entry.clock - entry.clock % HOUR + HOUR - DAY
  local used = entry.rule.kind == 'period' and plan_usage(entry) or amount_since(entry.counter, since)
  return max(0, limit - used + (entry.period and entry.period.overage or 0))
end

local function forgivable(entry)
  local period, rule = entry.period, entry.rule
  if not period or period.overage == 0 then return 0 end
  if rule.kind ~= 'period' and min(rule.limit, NEVER) <= period.limit then return 0 end
  return min(period.overage, included_room(entry, rule.limit))
end

local function block_of(entry)
  local x = entry.counter.extra
  return x and min(entry.rule.ceiling, NEVER) <= x.blocked_ceiling and x.blocked_until or 0
end

local function joined_end(entry)
  return entry.rule.guessed and entry.period and entry.period.finish > now and entry.period.finish
end

local function fits(entry, amount)
  if entry.counter.extra and block_of(entry) > now then return false end
  local room = max(0, entry.rule.ceiling - plan_usage(entry)) - entry.balance.held
  return amount == 0 or amount <= room or amount <= room + credits_of(entry)
end

local function overflows(entry, amount)
  return amount > NEVER - plan_usage(entry) - paid_usage(entry) - entry.balance.held
end

-- An amount above the limit may fit once more has rolled over.
local function time_to_fit(entry, amount)
  local rule = entry.rule
  local time, terms = fits_at(entry, amount, plan_usage(entry) - rolled_left(entry), joined_end(entry)), rule.rollover
  if time < NEVER or not terms then return time end
  local most = rule.ceiling + min(terms.max, terms.periods * rule.limit) + open_credits(entry.balance)
  return amount <= most and rule.finish or NEVER
end

local function refuse(entry, amount, writes, spared_at)
  local blocked_until = block_of(entry)
  if entry.rule.block_for > 0 and blocked_until <= now then
    blocked_until = now + entry.rule.block_for
    if writes then
      local x = extra_of(entry.counter)
      x.blocked_until, x.blocked_ceiling = blocked_until, min(entry.rule.ceiling, NEVER)
      save(entry)
    end
  end
  local time = amount > 0 and min(spared_at, time_to_fit(entry, amount)) or 0
  result_of(entry).retry_at = max(blocked_until, time, now + 1)
end

-- A flag byte, the usage and the reset time. The other fields of a reading follow if the flag is 1, and then
-- its pool's reading if it is 2.
local function reading(entry)
  local counter, balance, covered = entry.counter, entry.balance, paid_usage(entry)
  local used, reset_at = plan_usage(entry) + covered, joined_end(entry) or entry.algorithm.reset_at(counter)
  local overage = entry.period and entry.period.overage - forgivable(entry) or 0
  local credits = credits_of(entry)
  if covered + overage + balance.held + credits == 0 and not (counter.extra or entry.result or entry.pool) then
    return pack(PLAIN_READING, used, reset_at)
  end

  local x, result = counter.extra or NO_EXTRA, entry.result or NO_RESULT
  local text = pack('<BddddddddddHH', entry.pool and 2 or 1, used, reset_at, covered, balance.held, credits, overage,
    x.generation, x.resets, result.retry_at, result.moved, result.low, #result.paid)
  if not (result.paid[1] or entry.pool) then return text end
  local out = { text }
  for i, payment in ipairs(result.paid) do out[i + 1] = pack('<Bc0ddd', #payment[1], unpack(payment)) end
  out[#out + 1] = entry.pool and reading(entry.pool) or nil
  return table.concat(out)
end

local function write_changed()
  for _, index in ipairs(changed) do
    local counter = decoded[index]
    local rule, x = changed_rules[index], counter.extra
    local note = counter.periods and pack_periods(counter, rule)
    local expires_at = rule.algorithm.idle_at(counter)
    if rule.kind ~= 'level' or (x and x.generation > 0) then expires_at = expires_at + rule.keep end
    if counter.packed then expires_at = max(expires_at, counter.packed.kept_until) end
    if x then expires_at = max(expires_at, x.blocked_until) end
    if expires_at > NEVER or rule.rollover then expires_at = NEVER end
    write(index, encode_counter(counter, expires_at, note), expires_at)
  end
  for _, index in ipairs(changed_balances) do
    local balance = decoded[index]
    local grants, expires_at = balance.grants, balance.held > 0 and balance.last_lapse + HOLD_MARGIN or 0
    local last_expiry = grants.count > 0 and (grants.unread and grants.at or grants[#grants].at)
    if last_expiry then expires_at = max(expires_at, min(NEVER, last_expiry + SETTLING_TIME)) end
    write_balance(index, balance, expires_at, last_expiry)
  end
end
