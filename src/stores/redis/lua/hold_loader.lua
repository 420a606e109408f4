-- Loads hold_shortcut.lua on first use, for the reasons in full_rules.lua.
--
-- Takes: hold_shortcut (hold_shortcut)
-- Gives: holding, load_holding

local holding

local function load_holding()
  --#include names
  --#include formats
  --#include hold_shortcut
  holding = hold_shortcut
  return holding
end
