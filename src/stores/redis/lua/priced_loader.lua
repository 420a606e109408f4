-- Loads priced_shortcut.lua on first use, for the reasons in full_rules.lua.
--
-- Takes: priced_shortcut (priced_shortcut)
-- Gives: priced, load_priced

local priced

local function load_priced()
  --#include names
  --#include formats
  --#include prices
  --#include priced_shortcut
  priced = priced_shortcut
  return priced
end
