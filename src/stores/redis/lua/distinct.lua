-- Counts a subject once in a period. The twin of core/counters/distinct.ts.
--
-- Opening an entry adds `distinct`, the index of its marker, and `calls`, which was its amount.
--
-- Takes: names (max, min, format), request (now), records (read_marker, delete_marker, write_text),
--   credits (SETTLING_TIME)
-- Gives: distinct

local distinct = {}

-- Returns the subject's calls in the entry's period, the start of their word, and the marker.
function distinct.find(entry)
  local period, marker = entry.period, read_marker(entry.distinct)
  if not period then return 0 end
  local label = format('%d.%d:', period.id, period.generation)
  local _, last = (' ' .. (marker and marker.text or '')):find(' ' .. label, 1, true)
  return last and tonumber(marker.text:match('%d+', last)) or 0, label, marker
end

function distinct.open(entry, index)
  entry.distinct, entry.calls = index, entry.amount
  local calls, amount = distinct.find(entry), entry.amount
  entry.is_counted = calls > 0
  if amount < 0 then entry.amount = calls > 0 and calls <= -amount and -1 or 0
  else entry.amount = calls > 0 and 0 or min(1, amount) end
  entry.held = calls > 0 and 0 or min(1, entry.held)
end

function distinct.count_calls(entry)
  local rule, period = entry.rule, entry.period
  if not period or entry.calls == 0 then return end
  local calls, label, marker = distinct.find(entry)
  local words, oldest = {}, now - SETTLING_TIME - 2 * (rule.finish - rule.start)
  for word, start, id in (marker and marker.text or ''):gmatch('(((%d+)%.%d+:)%d+)') do
    if start ~= label and tonumber(id) >= oldest then words[#words + 1] = word end
  end
  if calls + entry.calls > 0 then words[#words + 1] = format('%s%d', label, calls + entry.calls) end
  if words[1] then
    local expires_at = max(marker and marker.expiry or 0, period.finish + rule.keep)
    write_text(entry.distinct, expires_at, '', table.concat(words, ' '))
  elseif marker then
    delete_marker(entry.distinct)
  end
end
