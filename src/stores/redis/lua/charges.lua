-- Splits a charge between the plan, credits and overage. The twin of core/counters/charges.ts.
--
-- Takes: names (KEYS, max, min, format, sub, NEVER), request (now), journal (new_line, labels, journal_plain),
--   records (new_tally, extra_of), credits (sum_credits, spend_credits, add_payments), periods (RENEWAL_GAP,
--   period_around, add_period, move_window), counter (NO_EXTRA, op, save, edit_balance, result_of, plan_usage,
--   included_room, forgivable, rolled_left, room_of), pools (pools), low_balance (low_balance)
-- Gives: journal, learn_terms, charge, refresh

local function journal(entry, at, included, credits, overage, current)
  local rule, period = entry.rule, entry.period
  if not rule.ledger then return end
  local terms = current and '' or '?'
  if rule.kind == 'period' and rule.billed and period then
    terms = format('%d,%d,%d,%d', period.id, period.start, period.finish, period.limit)
  end
  if terms == '' and at == now and credits == 0 and overage == 0 then
    return journal_plain(rule, entry.index, included, 0, entry.dimensions)
  end
  -- The counter's next plain charge has to come after this line.
  labels[entry.index] = true
  new_line('u\t' .. rule.ledger .. format('\t%d\t%d\t%d\t%d\t', at, included, credits, overage)
    .. terms .. '\t' .. sub(KEYS[entry.index], rule.name_at) .. (entry.dimensions or ''))
end

local function open_period(entry)
  entry.period = entry.period or add_period(entry.counter, entry.rule, op.at, op.limits_at)
  return entry.period
end

local function learn_terms(entry, insists)
  local rule, period = entry.rule, entry.period
  if not period then return rule.limit end
  local limit = min(rule.limit, NEVER)
  local is_backdated = op.limits_at == 0
  if is_backdated and period.finish <= now then return period.limit end
  local limits_at = is_backdated and limit > period.limit and op.at or op.limits_at
  if not op.is_present and limits_at <= period.changed_at then return max(limit, period.limit) end

  local moved = rule.kind == 'period' and not is_backdated and move_window(period, rule, op.at, insists)
  local forgiven = forgivable(entry)
  if moved or forgiven > 0 or limit ~= period.limit then
    period.overage, period.limit, period.changed_at = period.overage - forgiven, limit, limits_at
    if rule.billed then journal(entry, op.at, forgiven, 0, -forgiven, true) end
    save(entry)
  end
  return limit
end

local function is_before_reset(entry, at)
  local period, x = entry.period, entry.counter.extra or NO_EXTRA
  local last_reset_at = period and period.last_reset_at or x.last_reset_at
  return at < last_reset_at and (period or last_reset_at < select(2, period_around(entry.rule, at)))
end

-- Returns the units that credits pay for, and the overage. `terms` has the guaranteed and the unchecked units.
local function split_charge(entry, amount, terms, limit, counts)
  local used = counts and plan_usage(entry) or entry.period.used
  local own = entry.pool and entry.balance.held > 0 and op.at == now and min(amount, room_of(entry, limit)) or amount
  local rolled = min(own, rolled_left(entry))
  if rolled > 0 then entry.period.rolled_used = entry.period.rolled_used + rolled end
  local rule, allowed, paid = entry.rule, rolled + min(own - rolled, max(0, limit - used)), {}
  if allowed == amount then return rolled, 0 end

  if entry.balance.grants.count > 0 then
    paid = spend_credits(edit_balance(entry), own - allowed, op.at, op.reserved_at, terms.guaranteed - allowed)
  end
  local credits = sum_credits(paid)
  if entry.pool and allowed + credits < amount then
    paid[#paid + 1] = pools.draw(entry, open_period(entry), amount - allowed - credits, amount, terms)
    credits = amount - allowed
  end
  if paid[1] then
    local period, all = open_period(entry), result_of(entry).paid
    period.payments = add_payments(period.payments, paid)
    for i = 1, #paid do all[#all + 1] = paid[i] end
  end
  local all_grace = rule.ceiling > rule.limit and rule.ceiling - rule.limit or 0
  local grace = max(0, all_grace - max(0, used - limit))
  local past_ceiling = max(0, terms.unchecked - allowed - credits - grace)
  local room = counts and rule.billed and rule.kind ~= 'period' and included_room(entry, limit) or 0
  local excess = max(0, amount - max(allowed, room) - credits - past_ceiling)
  return rolled + credits, rule.billed and min(excess, amount - terms.guaranteed) or 0
end

local function charge(entry, amount, terms)
  local counter, rule, algorithm, at = entry.counter, entry.rule, entry.algorithm, op.at
  local is_long, is_current = rule.kind == 'period', op.limits_at == at
  if is_long then
    local period = open_period(entry)
    period.first_at = min(period.first_at, max(at, rule.guessed and rule.start + RENEWAL_GAP or 0))
  end

  local counts = is_long or at == now
    or at >= (counter.extra or NO_EXTRA).last_reset_at and algorithm.counts(at, entry.clock)
  if at < now and is_before_reset(entry, at) or not (counts or rule.billed) then
    journal(entry, at, amount, 0, 0, is_current)
    if not is_long then return end
    entry.period.cleared = entry.period.cleared + amount
    return save(entry)
  end

  if not counts then open_period(entry) end
  if rule.low_balance then low_balance.rearm(entry) end
  local credits, overage = split_charge(entry, amount, terms or entry, learn_terms(entry), counts)
  if overage > 0 then open_period(entry).overage = open_period(entry).overage + overage end

  if is_long then
    entry.period.used = entry.period.used + amount
  elseif not counts then
    entry.period.used = entry.period.used + amount - credits
  else
    if credits > 0 then
      local x = extra_of(counter)
      x.paid = x.paid or new_tally()
      algorithm.add(x.paid, at, credits)
    end
    if amount > credits then algorithm.add(counter, at, amount - credits) end
  end
  journal(entry, at, amount - credits - overage, credits, overage, is_current)
  if rule.low_balance then low_balance.announce(entry) end
  save(entry)
end

local function refresh(entry)
  if entry.rule.kind == 'period' then open_period(entry) end
  learn_terms(entry, true)
  journal(entry, now, 0, 0, 0, true)
  if entry.period then save(entry) end
end
