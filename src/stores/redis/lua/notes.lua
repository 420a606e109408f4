-- A note says who pays for the next units of a counter's latest period: rolled-over allowance, then the plan, then
-- the pool. With it, priced_shortcut.lua can charge the counter and leave its periods as they are.
--
-- It takes the place of a blank `extra`. After NOTE_TAG come the usage at which the rolled-over allowance ends, the
-- plan's usage at that point, and what is prepaid. The draws made since it was written follow, latest first.
--
-- Takes: names (pack, unpack_struct, min, NEVER), formats (formats), credits (add_payments), rollover (rollover)
-- Gives: notes

local notes = {}

-- Nothing if its sums would not be exact. A period's first payment makes the counter last longer, so until then a
-- negative `prepaid` forbids draws.
function notes.of(period)
  local rolled_until = period.used + rollover.left(period)
  if rolled_until + period.limit > NEVER then return end
  local planned = period.used - period.rolled_used - period.payments.sum
  local prepaid = period.payments.count > 0 and period.prepaid or -1
  return pack(formats.NOTE, formats.NOTE_TAG, rolled_until, planned, prepaid)
end

-- Records who paid for what the shortcut has added to the period, whose usage is now `used`.
function notes.settle(note, period, used)
  period.rolled_used = period.rolled_used + min(used - period.used, rollover.left(period))
  local _, _, _, prepaid, offset = unpack_struct(formats.NOTE, note)
  local draws = {}
  while offset <= #note do
    local id, units
    id, units, offset = unpack_struct(formats.NOTED_DRAW, note, offset)
    table.insert(draws, 1, { id, units, NEVER, 0 })
  end
  if draws[1] then period.prepaid, period.payments = prepaid, add_payments(period.payments, draws) end
end
