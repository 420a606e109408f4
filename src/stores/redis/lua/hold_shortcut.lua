-- The fast path for a reservation of one quota, and for its commit or release, while its hold is all that the
-- balance has. holds.lua calls that a lone hold. The counter has to qualify for the plain shortcut.
--
-- Takes: names (pack, unpack_struct, DAY, HEAD_SIZE, ENTRY_SIZE), formats (formats), request (request, rules, now,
--   position, values, all_dimensions), reply (parts, numbers, size, pack_numbers), storage (decoded, write,
--   write_marker), journal (journal_plain), shortcut (dimensions_of, shortcut)
-- Gives: hold_shortcut

local ONE_ENTRY_FIELDS = formats.FIELDS .. formats.ENTRY_FIELDS
local BALANCE_FORMAT, WITHOUT_GRANTS, MARGIN = formats.BALANCE, formats.BALANCE_SIZE, formats.HOLD_MARGIN

-- An applied outcome that is not plain, and its one reading, in which all that follows `held` is 0.
local HELD_OUTCOME = '<dBBddddc0'
local REST_OF_READING = string.rep('\0', 52)

-- This matters only if the lease has been lost.
local UNSETTLED = '{"unsettled":true}'

local function is_billed(rule)
  return request:byte(rule.rest) % 2 == 1
end

local function reserve(index, rule_index, group, balance, held, lease, lapses_at)
  if values[balance] or values[lease] then return end
  if not shortcut(shortcut, false, 1, 1, index, rule_index, held, group) then return end
  local rule, used, reset_at = rules[rule_index], numbers[size + 1], numbers[size + 2]
  if rule.ledger and rule.kind ~= 'period' and is_billed(rule) then
    journal_plain(rule, index, 0, 0, all_dimensions and dimensions_of(1))
  end
  write_marker(lease, lapses_at + DAY, lapses_at)
  write(balance, pack(BALANCE_FORMAT, held, lapses_at + MARGIN, lapses_at, lapses_at, 1), lapses_at + MARGIN)

  if size > 0 then pack_numbers() end
  parts[#parts + 1] = pack(HELD_OUTCOME, -1, 0, 1, used, reset_at, 0, held, REST_OF_READING)
  return true
end

local function settle(index, rule_index, amount, group, balance, held, lease, shared_until)
  local stored, marker = values[balance], values[lease]
  if not (stored and marker) or #stored ~= WITHOUT_GRANTS then return end
  local expiry, lapses_at = unpack_struct('<dd', marker)
  local all_held, _, next_lapse, _, lone = unpack_struct(BALANCE_FORMAT, stored)
  if expiry <= now or lapses_at <= now or lone ~= 1 or all_held ~= held or next_lapse ~= lapses_at then return end
  if not shortcut(shortcut, amount > 0, 1, 1, index, rule_index, amount, group) then return end
  write(balance, false, 0)
  if now < shared_until then write_marker(lease, shared_until, 0) else write(lease, false, 0) end
  size = size + 2 -- luacheck: ignore 311
  return true
end

-- Returns the next operation's position, if it has decided this one.
local function hold_shortcut(reserves, index, rule_index, amount, related)
  local at, limits_at, reserved_at, lease, time, rare, held, _, _, after =
    unpack_struct(ONE_ENTRY_FIELDS, request, position + HEAD_SIZE + ENTRY_SIZE)
  local group = related % 65536
  local balance = (related - group) / 65536
  if at >= 0 or lease == 0 or held <= 0 or balance == 0 or decoded[balance] then return end

  if reserves then
    return amount == 0 and rare == '' and limits_at < 0 and reserved_at < 0
      and reserve(index, rule_index, group, balance, held, lease, now + time) and after
  end
  if amount < 0 or limits_at == 0 or rare ~= '' and rare ~= UNSETTLED then return end
  -- Outside a billed period, the journal has to say that the limit may be out of date.
  local rule = rules[rule_index]
  if amount > 0 and rule.ledger and limits_at > 0 and limits_at < now
    and not (rule.kind == 'period' and is_billed(rule)) then return end
  return settle(index, rule_index, amount, group, balance, held, lease, time) and after
end
