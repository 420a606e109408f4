-- A lease and the holds under it. The twin of core/counters/leases.ts.
--
-- The first `count` of `entries` are the operation's own, and its pools follow up to `op.total`.
--
-- Takes: names (pack, format, DAY), storage (write_marker), records (read_marker), holds (add_hold, drop_hold),
--   counter (op, entries, edit_balance)
-- Gives: start_lease, drop_holds

local function start_lease(count, lease, lapses_at)
  local text = ''
  for i = 1, count do
    local entry = entries[i]
    if entry.is_worked_out then
      text = text .. format(' %d', entry.held) .. (entry.pool and format(' %d', entry.pool.held) or '')
    end
  end
  write_marker(lease, lapses_at + DAY, lapses_at, text ~= '' and pack('<I4I4I4c0', 0, 0, #text - 1, text:sub(2)))
  for i = 1, op.total do
    if entries[i].held > 0 then
      edit_balance(entries[i])
      add_hold(entries[i], lease, lapses_at)
    end
  end
end

-- Call it before the lease's marker changes.
local function drop_holds(count, lease, lapses_at)
  local next_amount
  for i = 1, count do
    local entry = entries[i]
    if entry.is_worked_out then
      next_amount = next_amount or read_marker(lease).text:gmatch('%d+')
      entry.held = tonumber(next_amount() or 0)
      if entry.pool then entry.pool.held = tonumber(next_amount() or 0) end
    end
  end
  for i = 1, op.total do
    if drop_hold(entries[i], lease, lapses_at) then edit_balance(entries[i]) end
  end
end
