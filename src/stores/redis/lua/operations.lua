-- The operations. The twin of counters/operations.ts.
--
-- Each takes its fields and the number of its entries, and returns a verdict. An outcome is one
-- byte, the verdict's position in VERDICTS, then a reading for each entry. With 128 added, the
-- byte is followed instead by a time, a text and any stored readings, both after their lengths.

local APPLIED, REFUSED, SKIPPED, REPLAYED, CONFLICT, OVERFLOW, FULL, AGAIN = 0, 1, 2, 3, 4, 5, 6, 7
local LATE_COMMIT = DAY

local entries, operations = {}, {}

local function bare(verdict, at, text, readings)
  text, readings = text or '', readings or ''
  return verdict, pack('<BdI4c0I4c0', 128 + verdict, at or now, #text, text, #readings, readings)
end

local function start_lease(count, lease, lapses_at)
  put_receipt(lease, { time = lapses_at, expiry = lapses_at + LATE_COMMIT })
  for i = 1, count do
    if entries[i].held > 0 then
      add_hold(entries[i], lease, lapses_at)
      save(entries[i])
    end
  end
end

local function drop_holds(count, lease, lapses_at)
  for i = 1, count do
    if drop_hold(entries[i], lease, lapses_at) then save(entries[i]) end
  end
end

local function judge(count, mode)
  local verdict = APPLIED
  for i = 1, count do
    local entry = entries[i]
    local amount = entry.amount + entry.held
    if mode ~= 'force' and not fits(entry, amount) then
      refuse(entry, amount, mode == 'enforce')
      verdict = REFUSED
    elseif verdict == APPLIED and overflows(entry, amount) then
      verdict = OVERFLOW
    end
  end
  return verdict
end

function operations.charge(op, count)
  local mode, keyed = op.mode, op.keyed
  local first = keyed and receipt_at(keyed)
  if first and first.tag ~= unpack_struct('<I4c0', op.claim) then
    if not op.at then return bare(CONFLICT) end
  elseif first and first.replays < op.free_replays then
    first.replays = first.replays + 1
    put_receipt(keyed, first)
    return bare(REPLAYED, first.time, first.text, first.readings)
  end

  local verdict = judge(count, mode)
  if verdict ~= APPLIED or mode == 'check' then return verdict end

  local at = op.at and min(now, op.at) or now
  for i = 1, count do
    local entry = entries[i]
    if entry.amount > 0 then charge(entry, entry.amount, at)
    elseif entry.amount < 0 then lower(entry, -entry.amount) end
  end
  if op.lease then start_lease(count, op.lease, now + op.duration) end

  if keyed and not first then
    local readings = {}
    for i = 1, count do readings[i] = reading(entries[i]) end
    take_key(keyed, now + op.ttl, at, op.claim, table.concat(readings))
  end
  return APPLIED
end

function operations.settle(op, count)
  local frees, once = op.more.frees, op.more.once
  local keyed = frees and receipt_at(frees.key)
  local owned = keyed and keyed.owner == frees.owner and keyed
  if frees and frees.required and not owned then return bare(SKIPPED) end
  if owned and frees.shared and owned.replays > 0 then
    owned.replays = owned.replays - 1
    put_receipt(frees.key, owned)
    return bare(SKIPPED)
  end
  for i = 1, count do
    if overflows(entries[i], entries[i].amount - entries[i].held) then return bare(OVERFLOW) end
  end
  if op.lease then
    local lease = receipt_at(op.lease)
    if not lease and not op.more.unsettled then return bare(SKIPPED) end
    delete_receipt(op.lease)
    if lease then drop_holds(count, op.lease, lease.time) end
  end
  if once then
    if receipt_at(once.key) then return bare(SKIPPED) end
    put_receipt(once.key, { expiry = once['until'] })
  end

  local at = min(now, op.at or now)
  for i = 1, count do
    local entry = entries[i]
    if entry.amount > 0 and op.more.origins then lower(entry, -entry.amount)
    elseif entry.amount > 0 then charge(entry, entry.amount, at)
    elseif entry.amount < 0 then refund(entry, -entry.amount, at, op.more.origins[i]) end
  end
  if owned then delete_receipt(frees.key) end
  return APPLIED
end

function operations.set(op, count)
  for i = 1, count do
    if op.more.unblock then extra_of(entries[i].counter).blocked_until = 0 end
    set(entries[i], entries[i].amount)
  end
  return APPLIED
end

function operations.extend(op, count)
  local lease = receipt_at(op.lease)
  if not lease or (lease.time <= now and not op.more.revive) then return bare(SKIPPED) end
  local verdict = lease.time <= now and judge(count, 'enforce') or APPLIED
  if verdict ~= APPLIED then return verdict end
  drop_holds(count, op.lease, lease.time)
  start_lease(count, op.lease, now + op.duration)
  return APPLIED
end

function operations.grant(op)
  local entry, granted = entries[1], receipt_at(op.more.key)
  local x = extra_of(entry.counter)
  for _, grant in ipairs(x.grants) do granted = granted or grant[1] == op.more.id end
  if op.type == 'revoke' then
    local left = granted and revoke_credits(x, op.more.id) or -1
    if left < 0 then return bare(SKIPPED) end
    result_of(entry).moved = -left
  else
    if granted then return bare(SKIPPED) end
    local open = 0
    for _, grant in ipairs(x.grants) do open = open + (grant[2] > 0 and 1 or 0) end
    if open >= MOST_GRANTS then return bare(FULL) end
    if entry.amount > NEVER - credits_of(x) then return bare(OVERFLOW) end
    put_receipt(op.more.key, { expiry = NEVER })
    if entry.rule.ledger then new_line('{"b":1,"s":1}', 0, 0, 0)[2] = KEYS[op.more.key] end
    if op.more.expiresAt > now then add_credits(x, op.more.id, entry.amount, op.more.expiresAt) end
    result_of(entry).moved = entry.amount
  end
  record(entry, now, 0, 0)
  save(entry)
  return APPLIED
end

operations.revoke = operations.grant

function operations.note(op)
  local current, change = receipt_at(op.more.key), op.more.write
  if not change or change.expect ~= (current and current.tag or '') then
    return bare(SKIPPED, now, current and current.text)
  end
  put_receipt(op.more.key, { expiry = now + change.ttl, tag = change.version, text = change.text })
  return bare(APPLIED)
end
