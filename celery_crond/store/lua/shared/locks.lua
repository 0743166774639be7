-- A lock is 'expires fence value'. It counts as free once it has expired.
local locks, evicted = base .. 'locks', base .. 'evicted'

local function read_lock(text)
  local expires, fence, value = (text or ''):match('^(%d+) (%d+) (.*)$')
  return expires and {expires = tonumber(expires), fence = fence, value = value}
end

local function write_lock(name, lease, fence, value)
  call('HSET', locks, name, (lease and now + lease or NEVER) .. ' ' .. fence .. ' ' .. value)
end
