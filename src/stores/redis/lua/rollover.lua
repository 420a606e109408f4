-- Allowance that one period leaves to the next ones. The twin of core/counters/rollover.ts.
--
-- Takes: names (floor, max, min, unpack, NEVER)
-- Gives: rollover

local rollover = {}

-- What is left of each amount. The oldest is spent first.
function rollover.each_left(period)
  local all, unpaid = {}, period.rolled_used + period.rolled_cleared
  for i, units in ipairs(period.rolled) do
    all[i] = max(0, units - unpaid)
    unpaid = unpaid - (units - all[i])
  end
  return all
end

function rollover.from(previous_period, start, rule)
  local before, terms = previous_period, rule.rollover
  if not (before and terms) then return {} end
  local limit, all = before.limit < NEVER and before.limit or 0, rollover.each_left(before)
  all[#all + 1] = max(0, limit - (before.used - before.rolled_used - before.payments.sum - before.overage))
  for _ = 1, min(terms.periods, floor((start - before.finish) / terms.length + 0.5)) do all[#all + 1] = limit end

  local room, oldest = terms.max, #all + 1
  for i = #all, max(1, #all - terms.periods + 1), -1 do
    all[i] = min(all[i], room)
    room, oldest = room - all[i], all[i] > 0 and i or oldest
  end
  return { unpack(all, oldest) }
end

function rollover.roll_on(period, periods, rule)
  local is_later = false
  for i = 1, #periods do
    if is_later then periods[i].rolled = rollover.from(periods[i - 1], periods[i].start, rule) end
    is_later = is_later or periods[i] == period
  end
end

function rollover.left(period)
  local total = 0
  for i = 1, #period.rolled do total = total + period.rolled[i] end
  return max(0, total - period.rolled_used - period.rolled_cleared)
end

function rollover.spent_later(period, periods, rule)
  local total = 0
  for i = rule.rollover and #periods or 0, 1, -1 do
    local later, older = periods[i], 0
    if later == period then break end
    local newer = floor((later.start - period.start) / rule.rollover.length + 0.5)
    for nth = 1, newer > 0 and #later.rolled - newer or 0 do older = older + later.rolled[nth] end
    total = total + min(later.rolled_used + later.rolled_cleared, older)
  end
  return total
end

function rollover.grants(period, rule)
  local grants, first = {}, (rule.rollover and rule.rollover.periods or 0) - #period.rolled
  for i, left in ipairs(rollover.each_left(period)) do
    if left > 0 then grants[#grants + 1] = { '^', left, max(0, first + i - 1), period.rolled[i] } end
  end
  return grants
end

function rollover.give_back(period, is_cleared)
  local field = is_cleared and 'rolled_cleared' or 'rolled_used'
  if period[field] == 0 then return 0 end
  local rest = is_cleared and period.cleared - period.cleared_payments.sum
    or period.used - period.payments.sum - period.overage
  local returned = max(0, period[field] - max(0, rest))
  period[field] = period[field] - returned
  return returned
end
