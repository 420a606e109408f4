-- Decodes and encodes counters, balances and markers. docs/storage.md describes the bytes, and ../values.ts
-- writes the same ones.
--
-- A tally has its newest bucket (last, at), the total and first time of the older ones (sum, first) and, in a
-- trailing window, those buckets themselves (older, count, and the `pages` of buckets.lua). A counter is a tally
-- plus an optional `extra` and its periods, which stay `packed` until they are needed.
--
-- Takes: names (KEYS, pack, unpack_struct, sub, NEVER, SHORT, SHORT_SIZE, FRONT), formats (formats),
--   request (now, values, cut_keys, prefix_length), storage (fronts, write, write_marker),
--   algorithms (work, pages), credit_lists (credit_pages), period_records (period_records)
-- Gives: credit_list, new_tally, extra_of, decode_counter, decode_period, decode_periods, encode_counter, balance_from,
--   decode_balance, write_balance, marker_time, read_marker, add_replays, set_owner, other_owners, delete_marker,
--   write_text

local credit_list, decode_period, put_periods, find_periods
do
  --#include credit_lists
  --#include period_records
  credit_list, decode_period = credit_pages, period_records.decode_next
  find_periods, put_periods = period_records.read, period_records.put
end

local LONG, EXTRA, LARGE_VALUE = FRONT .. 'c0I3HB', '<ddddddBI3c0', work.LARGE_VALUE

local function new_tally(value)
  local last, at, first, sum, extra, size, count, is_paged, offset = 0, 0, 0, 0, '', 0, 0, 0, 0
  if value and #value == SHORT_SIZE then
    last, at = unpack_struct(SHORT, value)
  elseif value then
    local _
    last, at, _, first, sum, extra, size, count, is_paged, offset = unpack_struct(LONG, value)
    if #value > LARGE_VALUE then work.add_rewrite(#value) end
  end
  local tally = {
    last = last, at = at, first = first, sum = sum, count = count, older = '',
    extra = extra ~= '' and extra, packed = size > 0 and find_periods(value, offset, size),
  }
  offset = offset + size
  if is_paged > 0 then
    -- The shortcut needs `first` and `sum` of the whole log, so those are what is stored.
    tally.pages, offset = pages.read(value, offset)
    tally.pages.first, tally.first, tally.sum = first, tally.pages.at, sum - tally.pages.sum
  end
  if count > 0 then tally.older = sub(value, offset) end
  return tally
end

local function encode_tally(t, expires_at, extra)
  local list, first, sum = t.pages, t.first, t.sum
  if not (list or t.packed) then
    if first == 0 and sum == 0 and extra == '' then return pack(SHORT, t.last, t.at, expires_at) end
    return pack(LONG, t.last, t.at, expires_at, first, sum, #extra, extra, 0, t.count, 0) .. t.older
  end
  local out = pages.pieces('')
  if t.packed then put_periods(out, t.packed) end
  local size = pages.size(out, 1)
  if list then
    pages.put(out, list, first)
    first, sum = list.first, sum + list.sum
  end
  out[1] = pack(LONG, t.last, t.at, expires_at, first, sum, #extra, extra, size, t.count, list and 1 or 0)
  out[#out + 1] = t.older
  return pages.join(out)
end

local function new_extra(generation, resets, last_reset_at, seen, blocked_until, blocked_ceiling, low, paid)
  return {
    generation = generation, resets = resets, last_reset_at = last_reset_at, seen = seen,
    blocked_until = blocked_until, blocked_ceiling = blocked_ceiling, low = low, paid = paid ~= '' and new_tally(paid),
  }
end

local function extra_of(counter)
  counter.extra = counter.extra or new_extra(0, 0, 0, 0, 0, 0, 0, '')
  return counter.extra
end

local function decode_counter(value)
  local counter = new_tally(value)
  if counter.extra and unpack_struct('<d', counter.extra) == formats.NOTE_TAG then
    counter.note, counter.extra = counter.extra, false
  elseif counter.extra then
    counter.extra = new_extra(unpack_struct(EXTRA, counter.extra))
  end
  return counter
end

local function decode_credits(list)
  for credits in credit_list.walk(list) do assert(#credits[1] + credits[2] + credits[3] + credits[4]) end
end

-- This and decode_balance leave nothing for later, so they fail on any damage.
local function decode_periods(counter)
  local periods = counter.packed or {}
  while periods.unread do
    decode_period(periods)
    decode_credits(periods[1].payments)
    decode_credits(periods[1].cleared_payments)
  end
end

-- The shortcut skips counters that have an `extra`, so a `note` of true writes one even if it is blank.
local function encode_counter(counter, expires_at, note)
  local needs_full_rules = note == true
  local x, extra = needs_full_rules and extra_of(counter) or counter.extra, note or ''
  if needs_full_rules or x and (x.paid or x.generation + x.low > 0 or x.blocked_until > now) then
    local paid = x.paid and encode_tally(x.paid, 0, '') or ''
    extra = pack(EXTRA, x.generation, x.resets, x.last_reset_at, x.seen, x.blocked_until, x.blocked_ceiling, x.low,
      #paid, paid)
  end
  return encode_tally(counter, expires_at, extra)
end

local BALANCE, BALANCE_SIZE, LONG_BALANCE = formats.BALANCE, formats.BALANCE_SIZE, 4096

-- Adds "+quota" to the list of balances. Every process then has that quota's balances read from the front.
local function note_long_balance(index)
  local list, mark = values[2] or '', ' +' .. KEYS[index]:match('}a.:([^:]+)', prefix_length)
  if not (list .. ' '):find(mark .. ' ', 1, true) then write(2, list .. mark, NEVER) end
end

local function balance_from(index)
  local value = values[index]
  if not value then return { held = 0, next_lapse = 0, last_lapse = 0, lone = false, grants = pages.EMPTY } end
  local held, _, next_lapse, last_lapse, lone = unpack_struct(BALANCE, value)
  local key = cut_keys and cut_keys[index]
  if #value > LARGE_VALUE then work.add_reads() end
  if #value > LONG_BALANCE then note_long_balance(index) end
  return {
    held = held, next_lapse = next_lapse, last_lapse = last_lapse, lone = lone == 1,
    grants = #value > BALANCE_SIZE and pages.read(value, BALANCE_SIZE + 1, key) or pages.EMPTY,
  }
end

local function decode_balance(index)
  decode_credits(balance_from(index).grants)
end

local function write_balance(index, b, expires_at, last_expiry)
  local value = pack(BALANCE, b.held, expires_at, b.next_lapse, b.last_lapse, b.lone and 1 or 0)
  if b.grants.count == 0 then return write(index, expires_at > 0 and value, expires_at) end
  local out = pages.pieces(value)
  pages.put(out, b.grants, last_expiry)
  if not b.grants.key then return write(index, pages.join(out), expires_at) end
  local _, old_expiry = unpack_struct(BALANCE, values[index])
  fronts[index] = { bytes = pages.join(out), new_expiry = expires_at ~= old_expiry and expires_at }
end

-- The marker's time, or false if there is no marker.
local function marker_time(index)
  if not values[index] then return false end
  local expiry, time = unpack_struct('<dd', values[index])
  return expiry > now and time
end

local function read_marker(index)
  if not marker_time(index) then return false end
  local expiry, time, replays, tag, owner, text, readings = unpack_struct('<dddI4c0I4c0I4c0I4c0', values[index])
  return { expiry = expiry, time = time, replays = replays, tag = tag, owner = owner, text = text, readings = readings }
end

local function add_replays(index, marker, count)
  local head = pack('<ddd', marker.expiry, marker.time, marker.replays + count)
  write(index, head .. sub(values[index], #head + 1), marker.expiry)
end

-- Redone calls that one charge stands for share its key, so `owner` is then a list, with spaces between.
local function set_owner(index, marker, owner)
  local claim = pack('<I4c0I4c0I4c0', #marker.tag, marker.tag, #owner, owner, #marker.text, marker.text)
  write_marker(index, marker.expiry, marker.time, claim, marker.readings, marker.replays)
end

-- The marker's other owners, or nothing if this is not one of them.
local function other_owners(marker, owner)
  local list = ' ' .. marker.owner .. ' '
  local from, to = list:find(' ' .. owner .. ' ', 1, true)
  return from and sub(sub(list, 1, from) .. sub(list, to + 1), 2, -2)
end

local function write_text(index, expires_at, tag, text)
  write_marker(index, expires_at, 0, pack('<I4c0I4I4c0', #tag, tag, 0, #text, text))
end

local function delete_marker(index)
  write(index, false, 0)
end
