-- Which low-balance levels a charge reaches. The twin of core/counters/low_balance.ts.
--
-- Takes: names (max), request (now), records (extra_of), counter (NO_EXTRA, save, result_of, plan_usage, credits_of)
-- Gives: low_balance

local low_balance = {}

-- Returns how many levels what remains is at or below, or nil for a period that is over, and how many were announced.
function low_balance.levels(entry)
  local rule, reached, announced = entry.rule, 0, (entry.counter.extra or NO_EXTRA).low
  if rule.finish > 0 and now >= rule.finish then return nil, announced end
  local remaining = max(0, rule.limit - plan_usage(entry)) + credits_of(entry)
  for _, level in ipairs(rule.low_balance) do reached = reached + (remaining <= level and 1 or 0) end
  return reached, announced
end

function low_balance.rearm(entry)
  local reached, announced = low_balance.levels(entry)
  if not reached or reached >= announced then return end
  entry.counter.extra.low = reached
  save(entry)
end

function low_balance.announce(entry)
  local reached, announced = low_balance.levels(entry)
  if not reached or reached <= announced then return end
  result_of(entry).low = result_of(entry).low + 2 ^ reached - 2 ^ announced
  extra_of(entry.counter).low = reached
end
