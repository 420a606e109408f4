-- A counter's grants, each { id, left, expires at }. The twin of counters/credits.ts.

local MOST_GRANTS, REVOKED_FOR, RETURNED = 1000, 800 * DAY, '#returned'

local function credits_of(x)
  local credits = 0
  for i = 1, #x.grants do credits = credits + max(0, x.grants[i][2]) end
  return credits
end

local function drop_dead_grants(x)
  for i = #x.grants, 1, -1 do
    local grant = x.grants[i]
    if grant[2] == 0 or grant[3] <= now then table.remove(x.grants, i) end
  end
end

local function add_credits(x, id, amount, expires_at)
  local position = 1
  for i, grant in ipairs(x.grants) do
    if grant[1] == id then
      if grant[2] >= 0 then grant[2] = grant[2] + amount end
      return
    end
    if grant[3] <= expires_at then position = i + 1 end
  end
  if x.grants == NO_GRANTS then x.grants = {} end
  table.insert(x.grants, position, { id, amount, expires_at })
end

local function spend_credits(x, amount)
  local paid, covered = {}, 0
  for _, grant in ipairs(x.grants) do
    local part = min(grant[2], amount - covered)
    if part > 0 then
      grant[2], covered = grant[2] - part, covered + part
      paid[#paid + 1] = { grant[1], part, grant[3] }
    end
  end
  return paid, covered
end

local function revoke_credits(x, id)
  local left, expires_at = 0, NEVER
  for i, grant in ipairs(x.grants) do
    if grant[1] == id then
      left, expires_at = grant[2], grant[3]
      if left < 0 then return left end
      table.remove(x.grants, i)
      break
    end
  end
  add_credits(x, id, -1, min(expires_at, now + REVOKED_FOR))
  return left
end
