-- Decodes and encodes a counter's periods. They are stored latest first, because most operations need no other.
--
-- In a table they are oldest first, with `kept_until` and `is_long`. Any that have not been decoded yet are
-- earlier than those, and start at the position `unread` in `source`.
--
-- Takes: names (pack, unpack_struct, sub, unpack, NEVER), algorithms (pages, work)
-- Gives: period_records

local period_records = {}

local PERIODS_HEAD, PERIOD_MICROS, NONE_ROLLED = '<dB', 5, {}

function period_records.read(source, offset, size)
  local kept_until, is_long, from = unpack_struct(PERIODS_HEAD, source, offset)
  return { nil, kept_until = kept_until, is_long = is_long == 1, source = source, unread = from, stop = offset + size }
end

-- Adding 0 fails on a damaged field now, rather than when the batch is written.
function period_records.decode_next(periods)
  local source = periods.source
  local offset, p = cmsgpack.unpack_one(source, periods.unread - 1)
  local id, payments, cleared_payments = p[1], pages.EMPTY, pages.EMPTY
  offset = offset < 0 and #source + 1 or offset + 1
  if p[8] then payments, offset = pages.read(source, offset) end
  if p[14] then cleared_payments, offset = pages.read(source, offset) end
  table.insert(periods, 1, {
    id = id, finish = id + p[2], used = p[3] + 0, limit = p[4] + 0, first_at = p[5] and id + p[5] or NEVER,
    changed_at = id + p[6], overage = (p[7] or 0) + 0, payments = payments, start = id + (p[9] or 0),
    aliases = p[10] and { unpack(p[10]) } or {}, last_reset_at = p[11] or 0, generation = (p[12] or 0) + 0,
    cleared = p[13] or 0, cleared_payments = cleared_payments,
    prepaid = (p[15] or 0) + 0, rolled = p[16] and { unpack(p[16]) } or NONE_ROLLED, rolled_used = (p[17] or 0) + 0,
    rolled_cleared = (p[18] or 0) + 0,
  })
  periods.unread = offset < periods.stop and offset
  if periods[2] then work.add(PERIOD_MICROS) end
end

function period_records.put(out, periods)
  out[#out + 1] = pack(PERIODS_HEAD, periods.kept_until, periods.is_long and 1 or 0)
  for i = #periods, 1, -1 do
    local p = periods[i]
    local id, has_paid, has_cleared = p.id, p.payments.count > 0, p.cleared_payments.count > 0
    local fields = { id, p.finish - id, p.used, p.limit, p.first_at < NEVER and p.first_at - id, p.changed_at - id }
    local is_priced = p.prepaid + p.rolled_used + p.rolled_cleared > 0 or p.rolled[1]
    local is_rare = p.start ~= id or p.aliases[1] or p.generation > 0 or is_priced
    if is_rare or p.overage > 0 or has_paid then fields[7], fields[8] = p.overage, has_paid end
    if is_rare then
      fields[9], fields[10], fields[11], fields[12] = p.start - id, p.aliases, p.last_reset_at, p.generation
      fields[13], fields[14] = p.cleared, has_cleared
    end
    if is_priced then
      fields[15], fields[16], fields[17], fields[18] = p.prepaid, p.rolled, p.rolled_used, p.rolled_cleared
    end
    out[#out + 1] = cmsgpack.pack(fields)
    if has_paid then pages.put(out, p.payments, 0) end
    if fields[14] then pages.put(out, p.cleared_payments, 0) end
  end
  if periods.unread then out[#out + 1] = sub(periods.source, periods.unread, periods.stop - 1) end
end
