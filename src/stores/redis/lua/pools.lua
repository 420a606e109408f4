-- What a counter draws on its pool. The twin of core/counters/pools.ts.
--
-- An entry that draws has `pool`, `cost` and `per`. Its `drawn` and the `priced` and `due` of its pool are as there.
--
-- Takes: names (floor, max, min, NEVER), counter (result_of, room_of, time_to_fit), prices (prices)
-- Gives: pools

--#include prices

local pools = {}

function pools.due_of(pool)
  pool.due = pool.due or { amount = 0, guaranteed = 0, unchecked = 0 }
  return pool.due
end

function pools.plan_draw(entry, pool)
  local held, cost, per = entry.held, entry.cost, entry.per
  local drawn = max(0, entry.amount + held - room_of(entry, entry.rule.limit))
  local price = prices.of(drawn, cost, per, held == 0 and entry.period and entry.period.prepaid or 0)
  entry.drawn = drawn
  if price > 0 then result_of(pool).moved = result_of(pool).moved + price end
  if held == 0 then
    entry.priced, pool.priced = entry.priced - drawn, pool.priced + price
    return
  end
  local room = room_of(pool, pool.rule.limit) - pool.amount - pool.held - pool.priced
  result_of(entry).moved = room >= price and held or held - drawn + floor(max(0, room) * per / max(1, cost))
  entry.held, pool.held = held - drawn, pool.held + price
end

function pools.spared_at(pool, all, count)
  local time = 0
  for i = 1, count do
    local entry = all[i]
    if entry == pool then return NEVER end
    if entry.pool == pool and entry.drawn > 0 then time = max(time, time_to_fit(entry, entry.asked)) end
  end
  return time > 0 and time or NEVER
end

function pools.draw(entry, period, drawn, amount, terms)
  local cost, per, due = entry.cost, entry.per, pools.due_of(entry.pool)
  local price
  price, period.prepaid = prices.of(drawn, cost, per, period.prepaid)
  due.amount = due.amount + price
  local function price_of_first(units)
    return max(0, price - prices.divide_up(min(drawn, amount - units) * cost, per))
  end
  due.guaranteed = due.guaranteed + price_of_first(terms.guaranteed)
  due.unchecked = due.unchecked + price_of_first(terms.unchecked)
  return { prices.id(cost, per), drawn, NEVER, 0 }
end

function pools.return_drawn(entry, period, credits)
  local cost, per = credits[1]:match('^%*(%d+)/(%d+)$')
  if not cost then return false end
  local value = credits[2] * cost + (period and period.prepaid or 0)
  local rest = math.fmod(value, per)
  if period then period.prepaid = rest end
  if entry.pool then pools.due_of(entry.pool).amount = pools.due_of(entry.pool).amount - (value - rest) / per end
  return true
end
