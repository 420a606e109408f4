-- Loads the full rules on first use. Redis builds every closure and table again on each run of a script, so
-- a batch that stays on the shortcut should not pay for them.
--
-- Takes: counter (write_changed), dispatch (run, redo, plain_counter, add)
-- Gives: full, load_full_rules

local full

local function load_full_rules()
  -- Included again, because capturing an outer local costs an allocation even if this function never runs.
  --#include names
  --#include formats
  --#include algorithms
  --#include records
  --#include holds
  --#include credits
  --#include rollover
  --#include periods
  --#include counter
  --#include pools
  --#include distinct
  --#include low_balance
  --#include leases
  --#include charges
  --#include corrections
  --#include apply_operation

  -- A function can have only 200 locals.
  local function load_dispatch()
    --#include damage
    --#include dispatch
    return { run = run, redo = redo, plain_counter = plain_counter, add = add, write_changed = write_changed }
  end
  full = load_dispatch()
  return full
end
