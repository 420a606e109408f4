-- When a refused amount will fit. The twin of core/counters/retry_time.ts.
--
-- Takes: names (max, min, NEVER), request (now), algorithms (work), holds (holds_between),
--   credits (open_credits, open_grants)
-- Gives: fits_at

local MOST_HOLDS_WALKED = 100

-- Returns a function that gives each hold's time and amount. Most refusals need only the first few.
local function soonest_holds(entry)
  local found, place, rank = {}, 0, 0
  return function(held)
    if held <= 0 then return NEVER end
    if rank == MOST_HOLDS_WALKED then return tonumber(holds_between(entry, -1, -1)[2] or NEVER), held end
    if place == #found then
      found, place = holds_between(entry, rank, min(4 * rank + 2, MOST_HOLDS_WALKED) - 1), 0
    end
    place, rank = place + 2, rank + 1
    if not found[place] then return NEVER end
    return tonumber(found[place]), tonumber(found[place - 1]:match('^%d+'))
  end
end

local function fits_at(entry, amount, used, stored_end)
  local ceiling, held, credits, from = entry.rule.ceiling, entry.balance.held, open_credits(entry.balance), now
  if amount - credits > ceiling - min(0, used) then return NEVER end
  local next_hold, next_grant = held > 0 and soonest_holds(entry), credits > 0 and open_grants(entry.balance)
  local lapse, freed, grant, falls = NEVER, 0, next_grant and next_grant(), 0
  if next_hold then lapse, freed = next_hold(held) end

  while true do
    local till, target = min(lapse, grant and grant[3] or NEVER), ceiling - held - amount + credits
    if credits - held >= amount or used <= target then return from end
    if target >= 0 and falls < till then
      falls = stored_end or entry.algorithm.falls_to(entry.counter, target)
      if max(from, falls) < till then return max(from, falls) end
    end
    if till == NEVER then return NEVER end
    from = till
    if till == lapse then
      held, falls = held - freed, 0
      lapse, freed = next_hold(held)
    else
      credits, grant = credits - grant[2], next_grant()
      work.add(0.5)
    end
  end
end
