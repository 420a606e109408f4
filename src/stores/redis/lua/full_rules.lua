-- Loads the full rules on first use. Redis builds every closure and table again on each run of a script, so
-- a batch that stays on the shortcut should not pay for them.
--
-- Takes: counter (write_changed), dispatch (run, redo, plain_counter, add)
-- Gives: full, load_full_rules

local full

local function load_full_rules()
  -- Included again, because capturing an outer local costs an allocation even if this function never runs.
  --#include names
  --#include algorithms
  --#include records
  --#include holds
  --#include credits
  --#include periods
  --#include counter
  --#include charges
  --#include corrections
  --#include apply_operation
  --#include damage
  --#include dispatch
  full = { run = run, redo = redo, plain_counter = plain_counter, add = add, write_changed = write_changed }
  return full
end
