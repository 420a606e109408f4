-- The arithmetic of a draw, which both pools.lua and the shortcut need.
--
-- Takes: names (format)
-- Gives: prices

local prices = { ids = {} }

-- Lua's % is not exact for large numbers.
function prices.divide_up(value, per)
  if value <= 0 then return 0 end
  local rest = math.fmod(value, per)
  return (value - rest) / per + (rest > 0 and 1 or 0)
end

-- Returns what the pool pays for `drawn` units, and what is prepaid after that.
function prices.of(drawn, cost, per, prepaid)
  local price = prices.divide_up(drawn * cost - prepaid, per)
  return price, prepaid + (price * per - drawn * cost)
end

-- The id of a payment at this price.
function prices.id(cost, per)
  local by_cost = prices.ids[per] or {}
  prices.ids[per], by_cost[cost] = by_cost, by_cost[cost] or format('*%d/%d', cost, per)
  return by_cost[cost]
end
