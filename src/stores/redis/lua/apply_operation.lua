-- One function for each type of operation. The twin of core/counters/apply_operation.ts.
--
-- Each reads `op` and the first `count` of `entries`, and returns a verdict. The outcome is then that verdict
-- as a byte and each entry's reading. A `bare` outcome has 128 added to the byte, and goes on with a time, a
-- text and any stored readings, the last two with their lengths.
--
-- Takes: names (pack, unpack_struct, sub, max, NEVER), request (now, values), storage (write_marker), stamp
--   (read_stamp), records (marker_time, read_marker, add_replays, set_owner, other_owners, delete_marker, write_text),
--   credits (MOST_GRANTS, SETTLING_TIME, has_grant, open_credits, add_credits, revoke_credits), counter (op, entries,
--   list_grants, edit_balance, result_of, fits, overflows, refuse, reading), charges (journal, learn_terms, charge,
--   refresh), corrections (refund, lower, set_usage, reset, settle_pool, cover_overage), pools (pools), distinct
--   (distinct), low_balance (low_balance), leases (start_lease, drop_holds)
-- Gives: APPLIED, REFUSED, REPLAYED, OVERFLOW, AGAIN, DAMAGED, operations, bare, run_once

local APPLIED, REFUSED, SKIPPED, REPLAYED, CONFLICT, OVERFLOW, FULL, AGAIN, DAMAGED = 0, 1, 2, 3, 4, 5, 6, 7, 8

-- The time in a refund's marker if a compensation wrote it. A replay that Redis has lost may yet need the charge.
local COMPENSATED = 1

local operations = {}

local function bare(verdict, at, text, readings)
  text, readings = text or '', readings or ''
  return verdict, pack('<dBdI4c0I4c0', -1, 128 + verdict, at or now, #text, text, #readings, readings)
end

local function judge(count, enforcement)
  local verdict = APPLIED
  for i = 1, op.draws_at and count or 0 do
    if entries[i].pool then pools.plan_draw(entries[i], entries[i].pool) end
  end
  for i = 1, op.total do
    local entry = entries[i]
    local amount = entry.amount + entry.held + entry.priced
    local is_spared = entry.is_counted or amount == 0 and i > count
    if enforcement ~= 'force' and not is_spared and not fits(entry, amount) then
      refuse(entry, amount, enforcement == 'enforce', pools.spared_at(entry, entries, count))
      verdict = REFUSED
    elseif verdict == APPLIED and overflows(entry, max(amount, entry.amount)) then
      verdict = OVERFLOW
    end
  end
  return verdict
end

-- What follows from the changes to the entries' own counters.
local function finish(count, origins)
  for i = 1, (op.draws_at or op.rare.distinct) and count or 0 do
    local entry = entries[i]
    if entry.distinct then distinct.count_calls(entry) end
    if entry.pool then settle_pool(entry.pool, origins and origins[i].pool) end
  end
end

-- For a replay that is redone in its first call's place: whether that call is still missing, and not over.
local function stands_in(once)
  local mark = marker_time(once.key)
  if now >= once['until'] or mark == 0 or op.lease and marker_time(op.lease) == 0 then return false end
  if mark then delete_marker(once.key) end
  return true
end

function operations.charge(count)
  local enforcement, keyed = op.enforcement, op.keyed
  local first = keyed and read_marker(keyed)
  if op.rare.once and not first and not stands_in(op.rare.once) then return bare(SKIPPED) end
  if first and first.tag ~= unpack_struct('<I4c0', op.claim) then
    if not op.is_late or op.limits_at == 0 and not op.rare.slot then return bare(CONFLICT) end
  elseif first and first.replays < op.free_replays then
    add_replays(keyed, first, 1)
    return bare(REPLAYED, first.time, first.text, first.readings)
  end

  local verdict = judge(count, enforcement)
  for i = 1, op.rare.listsGrants and count or 0 do result_of(entries[i]).paid = list_grants(entries[i]) end
  if enforcement == 'check' then return verdict end
  if verdict ~= APPLIED then
    for i = 1, op.total do learn_terms(entries[i]) end
    return verdict
  end

  for i = 1, op.total do
    local entry = entries[i]
    if entry.amount > 0 then charge(entry, entry.amount)
    elseif entry.amount < 0 then lower(entry, -entry.amount)
    else learn_terms(entry) end
    if entry.held > 0 and entry.rule.billed and entry.rule.kind ~= 'period' then journal(entry, now, 0, 0, 0, true) end
  end
  finish(count)
  if op.lease and not marker_time(op.lease) then start_lease(count, op.lease, now + op.duration) end

  if keyed and not first then
    local readings = {}
    for i = 1, count do readings[i] = reading(entries[i]) end
    write_marker(keyed, now + op.ttl, op.at, op.claim, table.concat(readings))
  end
  return APPLIED
end

function operations.settle(count)
  local frees, once, undoes = op.rare.frees, op.rare.once, op.rare.undoes
  if undoes then
    local last, applied = read_stamp(values[undoes.key])
    if last >= undoes.sequence and applied < undoes.sequence then return bare(SKIPPED) end
  end
  local keyed = frees and read_marker(frees.key)
  local others = keyed and other_owners(keyed, frees.owner)
  local owned = others and keyed
  if frees and frees.required and not owned then return bare(SKIPPED) end
  if owned and frees.unlessReplayed and owned.replays > 0 then
    add_replays(frees.key, owned, -1)
    return bare(SKIPPED)
  end
  for i = 1, count do
    if overflows(entries[i], entries[i].amount - entries[i].held) then return bare(OVERFLOW) end
  end
  if op.lease then
    local lapses_at, is_shared = marker_time(op.lease), now < op.shared_until
    if (lapses_at == 0 or not (lapses_at or is_shared)) and not op.rare.unsettled then return bare(SKIPPED) end
    if lapses_at and lapses_at > 0 then drop_holds(count, op.lease, lapses_at) end
    if is_shared then write_marker(op.lease, op.shared_until, 0) else delete_marker(op.lease) end
  end
  if once then
    local done, mark = marker_time(once.key), frees and frees.unlessReplayed and COMPENSATED or 0
    if not done or done > mark then write_marker(once.key, once['until'], mark) end
    if done then return bare(SKIPPED) end
  end
  -- This refund came before the retry that now shares its charge, and the retry still has to pay.
  if op.is_redo and owned and others ~= '' and not frees.unlessReplayed then
    owned.replays = max(owned.replays - 1, 0)
    set_owner(frees.key, owned, others)
    return bare(SKIPPED)
  end

  for i = 1, count do
    local entry = entries[i]
    if entry.amount > 0 and op.rare.origins then lower(entry, -entry.amount)
    elseif entry.amount > 0 then charge(entry, entry.amount)
    elseif entry.amount < 0 then refund(entry, -entry.amount, op.rare.origins[i]) end
  end
  finish(count, op.rare.origins)
  if owned then delete_marker(frees.key) end
  return APPLIED
end

local ADJUSTMENTS = { set = set_usage, reset = reset, refresh = refresh }

function operations.set(count)
  for i = 1, count do ADJUSTMENTS[op.type](entries[i], entries[i].amount) end
  finish(count)
  return APPLIED
end

operations.reset, operations.refresh = operations.set, operations.set

function operations.extend(count)
  local lapses_at = marker_time(op.lease)
  if not lapses_at or lapses_at == 0 or (lapses_at <= now and not op.rare.revive) then return bare(SKIPPED) end
  local verdict = lapses_at <= now and judge(count, 'enforce') or APPLIED
  if verdict ~= APPLIED then return verdict end
  if lapses_at > now then drop_holds(count, op.lease, lapses_at) end
  start_lease(count, op.lease, now + op.duration)
  return APPLIED
end

function operations.grant()
  local entry, id = entries[1], op.rare.id
  local granted = marker_time(op.rare.key) or has_grant(entry.balance, id)
  if op.type == 'revoke' then
    local left = granted and revoke_credits(edit_balance(entry), id) or -1
    if left < 0 then return bare(SKIPPED) end
    result_of(entry).moved = -left
  else
    if granted then return bare(SKIPPED) end
    local credits, open = open_credits(entry.balance, true)
    if open >= MOST_GRANTS then return bare(FULL) end
    if entry.amount > NEVER - credits then return bare(OVERFLOW) end
    write_text(op.rare.key, NEVER, '', op.rare.memo or '')
    local left = entry.amount - (op.rare.coversOverage and cover_overage(entry, id, op.rare.expiresAt) or 0)
    if left > 0 then add_credits(edit_balance(entry), id, left, op.rare.expiresAt, op.at) end
    result_of(entry).moved = entry.amount
  end
  learn_terms(entry)
  if entry.rule.low_balance then low_balance.rearm(entry) end
  return APPLIED
end

operations.revoke = operations.grant

function operations.record()
  local current, change = read_marker(op.rare.key), op.rare.write
  if not change or change.expect ~= (current and current.tag or '') then
    return bare(SKIPPED, now, current and current.text)
  end
  write_text(op.rare.key, now + change.ttl, change.version, change.text)
  return bare(APPLIED)
end

local function run_once(count, slot)
  local marker, place = read_marker(slot.key), slot.index + 1
  local used = marker and marker.text or ''
  used = used .. string.rep(' ', place - #used)
  if sub(used, place, place) ~= ' ' then return bare(SKIPPED, now, sub(used, place, place)) end
  local verdict, outcome = operations[op.type](count)
  write_text(slot.key, now + SETTLING_TIME, '', sub(used, 1, place - 1) .. verdict .. sub(used, place + 1))
  return verdict, outcome
end
