-- The operations. The twin of counters/operations.ts.
--
-- Each finds its fields in `op`, takes the number of its entries, and returns a verdict. An outcome is one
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
      edit_balance(entries[i])
      add_hold(entries[i], lease, lapses_at)
    end
  end
end

local function drop_holds(count, lease, lapses_at)
  for i = 1, count do
    if drop_hold(entries[i], lease, lapses_at) then edit_balance(entries[i]) end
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

function operations.charge(count)
  local mode, keyed = op.mode, op.keyed
  local first = keyed and receipt_at(keyed)
  if first and first.tag ~= unpack_struct('<I4c0', op.claim) then
    if not op.is_late then return bare(CONFLICT) end
  elseif first and first.replays < op.free_replays then
    first.replays = first.replays + 1
    put_receipt(keyed, first)
    return bare(REPLAYED, first.time, first.text, first.readings)
  end

  local verdict = judge(count, mode)
  if mode == 'check' then return verdict end
  if verdict ~= APPLIED then
    for i = 1, count do learn_terms(entries[i]) end
    return verdict
  end

  for i = 1, count do
    local entry = entries[i]
    if entry.amount > 0 then charge(entry, entry.amount)
    elseif entry.amount < 0 then lower(entry, -entry.amount)
    else learn_terms(entry) end
    if entry.held > 0 and entry.rule.billed and entry.rule.kind ~= 'period' then journal(entry, now, 0, 0, 0, true) end
  end
  if op.lease then start_lease(count, op.lease, now + op.duration) end

  if keyed and not first then
    local readings = {}
    for i = 1, count do readings[i] = reading(entries[i]) end
    take_key(keyed, now + op.ttl, op.at, op.claim, table.concat(readings))
  end
  return APPLIED
end

function operations.settle(count)
  local frees, once = op.more.frees, op.more.once
  local keyed = frees and receipt_at(frees.key)
  local owned = keyed and keyed.owner == frees.owner and keyed
  if frees and frees.required and not owned then return bare(SKIPPED) end
  if owned and frees.unlessReplayed and owned.replays > 0 then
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

  for i = 1, count do
    local entry = entries[i]
    if entry.amount > 0 and op.more.origins then lower(entry, -entry.amount)
    elseif entry.amount > 0 then charge(entry, entry.amount)
    elseif entry.amount < 0 then refund(entry, -entry.amount, op.more.origins[i]) end
  end
  if owned then delete_receipt(frees.key) end
  return APPLIED
end

local ADJUSTMENTS = { set = set_usage, reset = reset, refresh = refresh }

function operations.set(count)
  for i = 1, count do ADJUSTMENTS[op.type](entries[i], entries[i].amount) end
  return APPLIED
end

operations.reset, operations.refresh = operations.set, operations.set

function operations.extend(count)
  local lease = receipt_at(op.lease)
  if not lease or (lease.time <= now and not op.more.revive) then return bare(SKIPPED) end
  local verdict = lease.time <= now and judge(count, 'enforce') or APPLIED
  if verdict ~= APPLIED then return verdict end
  drop_holds(count, op.lease, lease.time)
  start_lease(count, op.lease, now + op.duration)
  return APPLIED
end

function operations.grant()
  local entry, id = entries[1], op.more.id
  local granted = receipt_at(op.more.key) or position_of(entry.balance.grants, id)
  if op.type == 'revoke' then
    local left = granted and revoke_credits(edit_balance(entry, true), id) or -1
    if left < 0 then return bare(SKIPPED) end
    result_of(entry).moved = -left
  else
    if granted then return bare(SKIPPED) end
    local credits, open = open_credits(entry.balance)
    if open >= MOST_GRANTS then return bare(FULL) end
    if entry.amount > NEVER - credits then return bare(OVERFLOW) end
    put_receipt(op.more.key, { expiry = NEVER })
    if entry.rule.ledger then new_line('b\t' .. sub(KEYS[op.more.key], prefix_length + 1)) end
    add_credits(edit_balance(entry, true), id, entry.amount, op.more.expiresAt, now)
    result_of(entry).moved = entry.amount
  end
  learn_terms(entry)
  return APPLIED
end

operations.revoke = operations.grant

function operations.record()
  local current, change = receipt_at(op.more.key), op.more.write
  if not change or change.expect ~= (current and current.tag or '') then
    return bare(SKIPPED, now, current and current.text)
  end
  put_receipt(op.more.key, { expiry = now + change.ttl, tag = change.version, text = change.text })
  return bare(APPLIED)
end
