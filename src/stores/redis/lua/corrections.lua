-- Refunds, corrections and resets. The twin of core/counters/corrections.ts.
--
-- Takes: names (floor, max, min, unpack, DAY), request (now), algorithms (amount_since), credits (sum_credits,
--   drop_dead_grants, add_credits, add_payments, take_payments), records (new_tally, extra_of), rollover (rollover),
--   pools (pools), periods (find_period, period_around), counter (NO_EXTRA, op, save, edit_balance, result_of, clear,
--   reset_counter, paid_usage, plan_usage), charges (journal, learn_terms, charge)
-- Gives: refund, lower, set_usage, reset, settle_pool, cover_overage

-- Reverses the billing of `amount` units. Returns the credits given back and the overage removed.
local function unbill(entry, period, amount, most_credits, own, cleared)
  local overage, freed = 0, own or {}
  if period then
    overage = cleared and 0 or min(amount, period.overage)
    period.overage = period.overage - overage
    local payments = cleared and period.cleared_payments or period.payments
    -- A batch that is redone has no balance keys if it first ran before the quota's first grant.
    local draws_only = entry.balance_index == 0
    freed = take_payments(payments, min(amount - overage, most_credits), freed, draws_only)
  end
  local balance
  for _, credits in ipairs(freed) do
    if not pools.return_drawn(entry, period, credits) then
      balance = edit_balance(entry)
      add_credits(balance, unpack(credits))
    end
  end
  if balance then drop_dead_grants(balance) end
  return sum_credits(freed) + (period and rollover.give_back(period, cleared) or 0), overage
end

local function take(entry, tally, amount)
  if not tally or amount == 0 then return 0 end
  local taken = -entry.algorithm.add(tally, op.at, -amount)
  if taken == amount or not entry.rule.billed then return taken end
  return taken - entry.algorithm.add(tally, op.at - op.at % DAY, taken - amount)
end

local function forgive_today(entry, room)
  local today = entry.counter.periods and find_period(entry.counter.periods, entry.rule, now)
  local forgiven = today and today ~= entry.period and min(room, today.overage) or 0
  if forgiven == 0 then return end
  today.overage = today.overage - forgiven
  journal(entry, now, forgiven, 0, -forgiven, false)
end

local function refund(entry, amount, origin)
  local counter, rule, period, at = entry.counter, entry.rule, entry.period, op.at
  local x = counter.extra or NO_EXTRA
  local cleared, was_reset = period and origin.generation < period.generation, origin.generation ~= x.generation
  if origin.generation < 0 then cleared, was_reset = period and at < period.last_reset_at, at < x.last_reset_at end
  local counts = rule.kind ~= 'period' and not was_reset and entry.algorithm.counts(at, now)
  result_of(entry).moved = -amount
  learn_terms(entry)

  if rule.kind == 'period' and period then
    local field = cleared and 'cleared' or 'used'
    amount = min(amount, period[field])
    period[field] = period[field] - amount
  end
  local most_credits = counts and paid_usage(entry) or rule.billed and amount or sum_credits(origin.paid)
  if period and entry.pool and select(2, period_around(entry.pool.rule, at)) < min(now + 1, period.finish) then
    -- Later draws were paid in a period of the pool that this refund does not reach.
    local excess = rule.kind == 'period' and period.payments.sum - period.used or 0
    most_credits = min(most_credits, max(sum_credits(origin.paid), excess))
  end
  local credits, overage = unbill(entry, period, amount, most_credits, origin.paid, cleared)
  local included = amount - credits - overage

  if counts and rule.kind == 'bucket' then
    local left = origin.used - floor((now - at) * rule.rate / rule.step)
    take(entry, counter, max(0, min(amount, left)))
  elseif counts then
    local taken = take(entry, x.paid, credits)
    taken = taken + take(entry, counter, amount - taken)
    taken = taken + take(entry, x.paid, amount - taken)
    if rule.billed then
      included = max(0, taken - overage - credits)
      forgive_today(entry, included)
    end
  end
  journal(entry, at, -included, -credits, -overage, false)
  if counts or period then save(entry) end
end

local function settle_pool(pool, origin)
  local due = pool.due
  pool.due = false
  if not due then return end
  if due.amount > 0 then charge(pool, due.amount, due) end
  if due.amount < 0 then
    local generation = (pool.counter.extra or NO_EXTRA).generation
    refund(pool, -due.amount, origin or { used = 0, generation = generation, paid = {} })
  end
  result_of(pool).moved = due.amount
end

-- Has a new grant pay for the running period's overage. Returns how much that takes.
local function cover_overage(entry, id, expires_at)
  learn_terms(entry)
  local counter, period = entry.counter, entry.period
  local covered = period and min(entry.amount, period.overage) or 0
  if covered == 0 then return 0 end
  period.overage = period.overage - covered
  period.payments = add_payments(period.payments, { { id, covered, expires_at, op.at } })
  local moved = entry.rule.kind == 'period' and 0 or min(covered, plan_usage(entry))
  if moved > 0 then
    local x = extra_of(counter)
    x.paid = x.paid or new_tally()
    entry.algorithm.lower_by(counter, moved)
    entry.algorithm.add(x.paid, now, moved)
  end
  journal(entry, now, 0, covered, -covered, true)
  save(entry)
  return covered
end

local function lower(entry, amount)
  result_of(entry).moved = entry.algorithm.add(entry.counter, now, -amount)
  journal(entry, now, 0, 0, 0, false)
  save(entry)
end

local function lower_tallies(entry, amount, at)
  local counter = entry.counter
  local period = counter.periods and find_period(counter.periods, entry.rule, at)
  local credits, overage = unbill(entry, period, amount, paid_usage(entry))
  local from_plan = min(plan_usage(entry), amount - credits)
  if from_plan > 0 then entry.algorithm.lower_by(counter, from_plan) end
  if amount > from_plan then entry.algorithm.lower_by(counter.extra.paid, amount - from_plan) end
  journal(entry, at, credits + overage - amount, -credits, -overage, false)
end

local function correct_down(entry, amount)
  local counter, period = entry.counter, entry.period
  if entry.rule.kind == 'period' then
    period.used = period.used - amount
    local credits, overage = unbill(entry, period, amount, amount)
    journal(entry, now, credits + overage - amount, -credits, -overage, false)
  elseif entry.rule.billed then
    local midnight, paid = now - now % DAY, counter.extra and counter.extra.paid
    local today = min(amount, amount_since(counter, midnight) + (paid and amount_since(paid, midnight) or 0))
    if today > 0 then lower_tallies(entry, today, now) end
    if amount > today then lower_tallies(entry, amount - today, midnight - 1) end
  else
    lower_tallies(entry, amount, now)
  end
  save(entry)
end

local function set_usage(entry, value)
  local difference = value - plan_usage(entry) - paid_usage(entry)
  result_of(entry).moved = difference
  if not entry.algorithm.lower_by then
    clear(entry.counter, now)
    if value > 0 then entry.algorithm.add(entry.counter, now, value) end
    journal(entry, now, 0, 0, 0, false)
    return save(entry)
  end
  if difference > 0 then return charge(entry, difference) end
  learn_terms(entry)
  if difference < 0 then correct_down(entry, -difference) end
end

local function reset(entry)
  learn_terms(entry)
  local forgiven = entry.period and entry.period.overage or 0
  result_of(entry).moved = -plan_usage(entry) - paid_usage(entry)
  reset_counter(entry.counter, now, { entry.period or nil })
  journal(entry, now, forgiven, 0, -forgiven, false)
  save(entry)
end
