-- Collects the batch's ledger records, which become one journal entry. core/journal_records.ts has the
-- format.
--
-- Takes: names (KEYS, format, sub), request (now)
-- Gives: lines, new_line, labels, journal_plain

local lines = {}

local function new_line(text)
  local line = { text }
  lines[#lines + 1] = line
  return line
end

-- Most charges in a batch differ only in the counter's name, so they share a line: shared[label][amount].
-- The amount is negative if credits paid. A charge that they paid in part has a line to itself.
local shared, labels = {}, {}

-- Records a charge made now, with no overage, under the period and limit in its rule's label.
local function journal_plain(rule, index, included, credits, dimensions)
  -- The ledger reads a counter's current limit from its last line, so a new label must start a later line.
  if labels[index] and labels[index] ~= rule.ledger then shared = {} end
  labels[index] = rule.ledger

  local by_amount = shared[rule.ledger] or {}
  local amount = credits == 0 and included or included == 0 and -credits or {}
  local line = by_amount[amount]
  if not line then
    line = new_line('u\t' .. rule.ledger .. format('\t%d\t%d\t%d\t0\t', now, included, credits))
    shared[rule.ledger], by_amount[amount] = by_amount, line
  end
  local name = sub(KEYS[index], rule.name_at)
  line[#line + 1] = dimensions and name .. dimensions or name
end
