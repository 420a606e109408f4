-- Grants and the payments made from them. The twin of core/counters/credits.ts.
-- Both are { grant id, amount, expires at, granted at }.
--
-- Takes: names (min, unpack, NEVER, DAY), request (now)
-- Gives: MOST_GRANTS, SETTLING_TIME, sum_credits, position_of, open_credits, drop_dead_grants, add_credits,
--   spend_credits, revoke_credits, add_payments, take_payments

local MOST_GRANTS, SETTLING_TIME, REVOKED_FOR = 1000, 36 * DAY, 800 * DAY

local function sum_credits(payments)
  local total = 0
  for i = 1, #payments do total = total + payments[i][2] end
  return total
end

local function position_of(list, id)
  for i = 1, #list do
    if list[i][1] == id then return i end
  end
end

-- Returns the usable credits, and the number of grants that they come from.
local function open_credits(balance)
  local credits, count, grants = 0, 0, balance.grants
  for i = 1, #grants do
    local grant = grants[i]
    if grant[2] > 0 and grant[3] > now then credits, count = credits + grant[2], count + 1 end
  end
  return credits, count
end

local function drop_dead_grants(balance)
  local grants = balance.grants
  for i = #grants, 1, -1 do
    if grants[i][2] == 0 or grants[i][3] + SETTLING_TIME <= now then table.remove(grants, i) end
  end
end

local function add_credits(balance, id, amount, expires_at, granted_at)
  local place = 1
  for i, grant in ipairs(balance.grants) do
    if grant[1] == id then
      if grant[2] >= 0 then grant[2] = grant[2] + amount end
      return
    end
    if grant[3] < expires_at or grant[3] == expires_at and grant[4] <= granted_at then place = i + 1 end
  end
  table.insert(balance.grants, place, { id, amount, expires_at, granted_at })
end

local function spend_credits(balance, amount, at, reserved_at, reserved)
  local paid = {}
  for _, grant in ipairs(balance.grants) do
    if grant[3] > reserved_at and not (at < now and grant[4] > at) then
      local part = min(grant[2], amount, grant[3] <= at and reserved or amount)
      if part > 0 then
        grant[2], amount, reserved = grant[2] - part, amount - part, reserved - part
        paid[#paid + 1] = { grant[1], part, grant[3], grant[4] }
      end
    end
  end
  return paid
end

local function revoke_credits(balance, id)
  local left, expires_at, place = 0, NEVER, position_of(balance.grants, id)
  if place then
    left, expires_at = unpack(balance.grants[place], 2, 3)
    if left < 0 then return left end
    table.remove(balance.grants, place)
  end
  add_credits(balance, id, -1, min(expires_at, now + REVOKED_FOR), 0)
  return expires_at > now and left or 0
end

local function add_payments(payments, more)
  for _, payment in ipairs(more) do
    local place = position_of(payments, payment[1])
    local before = place and table.remove(payments, place)[2] or 0
    payments[#payments + 1] = { payment[1], before + payment[2], payment[3], payment[4] }
  end
end

local function take_payments(payments, amount, own)
  local taken = {}
  for i = #payments + #own, 1, -1 do
    local wanted = own[i - #payments] or payments[i]
    local payment = payments[i] or payments[position_of(payments, wanted[1]) or 0]
    local part = payment and min(amount, wanted[2], payment[2]) or 0
    if part > 0 then
      payment[2], amount = payment[2] - part, amount - part
      taken[#taken + 1] = { payment[1], part, payment[3], payment[4] }
    end
  end
  return taken
end
