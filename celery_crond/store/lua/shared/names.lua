-- `names` has each job of `jobs` in alphabetical order, so that a page of them reads no others.
local sorted_names = base .. 'names'

-- As `sort_key` in store/names.py.
local function sort_key(name)
  local lower = name:lower()
  return lower == name and name or lower .. '\0' .. name
end

local function index_name(name) call('ZADD', sorted_names, 0, sort_key(name)) end
local function unindex_name(name) call('ZREM', sorted_names, sort_key(name)) end

-- Release 0.1.0 adds and removes jobs without it, until beat/reindex.lua has caught up.
local function has_all_names()
  return call('ZCARD', sorted_names) == call('HLEN', base .. 'jobs')
end
