-- Grants and the payments made from them. The twin of core/counters/credits.ts.
-- Both are { grant id, amount, expires at, granted at }. A balance's grants and a period's payments are paged
-- lists, and those payments have the latest first. What one charge paid is a plain array.
--
-- Takes: names (max, min, unpack, NEVER, DAY), request (now), records (credit_list)
-- Gives: MOST_GRANTS, SETTLING_TIME, sum_credits, has_grant, open_credits, open_grants, drop_dead_grants, add_credits,
--   spend_credits, revoke_credits, add_payments, all_payments, take_payments

local MOST_GRANTS, SETTLING_TIME, REVOKED_FOR = 1000, 36 * DAY, 800 * DAY

local function sum_credits(paid)
  local total = 0
  for i = 1, #paid do total = total + paid[i][2] end
  return total
end

local function has_grant(balance, id)
  return credit_list.find(balance.grants, id) ~= nil
end

-- The units of the grants that expire after `time`, how many of them have any if it `counts`, and how many others
-- there are.
local function credits_after(grants, time, counts)
  local credits, open, expired, lapsed, place = 0, 0, 0, 0, 1
  local page = credit_list.page(grants, place)
  while page do
    if page.first > time then
      -- The later pages need not be read, unless the list's sum is too large to be exact.
      if not counts and grants.sum <= NEVER then return grants.sum - lapsed, nil, expired end
      credits, open = credits + page.sum, open + page.open
    elseif page.at <= time then
      expired, lapsed = expired + page.count, lapsed + page.sum
    else
      for _, grant in ipairs(credit_list.items(grants, page)) do
        if grant[3] <= time then expired, lapsed = expired + 1, lapsed + max(0, grant[2])
        elseif grant[2] > 0 then credits, open = credits + grant[2], open + 1 end
      end
    end
    place = place + 1
    page = grants[place] or credit_list.page(grants, place)
  end
  return credits, open, expired
end

-- Returns the usable credits and, if it `counts`, the number of grants that they come from.
local function open_credits(balance, counts)
  local grants = balance.grants
  if grants.count == 0 then return 0, 0 end
  if not counts and (grants[1] or credit_list.page(grants, 1)).first > now then return grants.sum end
  return credits_after(grants, now, counts)
end

-- Returns a function that gives each open grant, soonest expiry first.
local function open_grants(balance)
  local next_grant = credit_list.walk(balance.grants, function(page) return page.open > 0 and page.at > now end)
  return function()
    for grant in next_grant do
      if grant[2] > 0 and grant[3] > now then return grant end
    end
  end
end

-- Returns whether there were any.
local function drop_dead_grants(balance)
  local grants, count = balance.grants, balance.grants.count
  local page = credit_list.page(grants, 1)
  if not page or page.first > now then return end
  local excess = grants.count > MOST_GRANTS and select(3, credits_after(grants, now)) - MOST_GRANTS or 0
  while page and (excess > 0 or page.first + SETTLING_TIME <= now) do
    local items = credit_list.items(grants, page)
    repeat
      table.remove(items, 1)
      excess = excess - 1
    until not items[1] or excess <= 0 and items[1][3] + SETTLING_TIME > now
    credit_list.changed(grants, page)
    page = credit_list.page(grants, 1)
  end
  return grants.count < count
end

local function add_credits(balance, id, amount, expires_at, granted_at)
  local grants = balance.grants
  local known, page = credit_list.find(grants, id)
  if known then
    if known[2] >= 0 then known[2] = known[2] + amount end
    return credit_list.changed(grants, page)
  end
  local function comes_first(expiry, granted)
    return expiry < expires_at or expiry == expires_at and granted <= granted_at
  end
  local place, position = 1, 1
  page = credit_list.page(grants, place)
  while page and comes_first(page.at, page.granted) and credit_list.page(grants, place + 1) do
    place, page = place + 1, grants[place + 1]
  end
  local items = page and credit_list.items(grants, page) or {}
  while items[position] and comes_first(items[position][3], items[position][4]) do position = position + 1 end
  balance.grants = credit_list.insert(grants, page, position, { id, amount, expires_at, granted_at })
end

local function spend_credits(balance, amount, at, reserved_at, reserved)
  local grants, paid, place = balance.grants, {}, 1
  while amount > 0 and credit_list.page(grants, place) do
    local page, unpaid, position = grants[place], amount, 1
    local items = page.open > 0 and page.at > reserved_at and credit_list.items(grants, page)
    while items and items[position] and amount > 0 do
      local grant = items[position]
      local pays = grant[3] > reserved_at and not (at < now and grant[4] > at)
      local part = pays and min(grant[2], amount, grant[3] <= at and reserved or amount) or 0
      if part > 0 then
        grant[2], amount, reserved = grant[2] - part, amount - part, reserved - part
        paid[#paid + 1] = { grant[1], part, grant[3], grant[4] }
      end
      if grant[2] == 0 then table.remove(items, position) else position = position + 1 end
    end
    if amount < unpaid then credit_list.changed(grants, page) end
    if page.count > 0 then place = place + 1 end
  end
  return paid
end

local function revoke_credits(balance, id)
  local left, expires_at = 0, NEVER
  local grant, page, position = credit_list.find(balance.grants, id)
  if grant then
    left, expires_at = unpack(grant, 2, 3)
    if left < 0 then return left end
    credit_list.remove(balance.grants, page, position)
  end
  add_credits(balance, id, -1, min(expires_at, now + REVOKED_FOR), 0)
  return expires_at > now and left or 0
end

-- Returns the list, which may be a new one.
local function add_payments(payments, more)
  for _, payment in ipairs(more) do
    local known, page, position = credit_list.find(payments, payment[1])
    if page == payments[1] and position == 1 then
      known[2], known[3], known[4] = known[2] + payment[2], payment[3], payment[4]
      credit_list.changed(payments, page)
    else
      local before = known and credit_list.remove(payments, page, position)[2] or 0
      local latest = { payment[1], before + payment[2], payment[3], payment[4] }
      payments = credit_list.insert(payments, credit_list.page(payments, 1), 1, latest)
    end
  end
  return payments
end

-- As an array, in the order of spending.
local function all_payments(payments)
  local all, place = {}, payments.count
  for payment in credit_list.walk(payments) do all[place], place = payment, place - 1 end
  return all
end

local function take_payments(payments, amount, own, draws_only)
  local taken = {}
  local function take_from(most, payment, page)
    local part = payment and min(amount, most, payment[2]) or 0
    if part <= 0 or draws_only and payment[1]:sub(1, 1) ~= '*' then return end
    payment[2], amount = payment[2] - part, amount - part
    taken[#taken + 1] = { payment[1], part, payment[3], payment[4] }
    credit_list.changed(payments, page)
  end
  for i = #own, 1, -1 do
    if amount > 0 then take_from(own[i][2], credit_list.find(payments, own[i][1])) end
  end
  if amount <= 0 or payments.sum == 0 then return taken end
  for payment, page in credit_list.walk(payments, function(page) return page.open > 0 end) do
    take_from(amount, payment, page)
    if amount == 0 then break end
  end
  return taken
end
