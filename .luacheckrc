-- Run through scripts/lint_lua.js, which declares the names in each file's header.
std = 'lua51'
read_globals = { 'KEYS', 'ARGV', 'redis', 'struct', 'cjson', 'cmsgpack' }
max_line_length = 120
