-- Requests that a body stop. They wait under its worker's id until its keeper has fetched them.
local function stops_of(worker_id) return base .. 'stops:' .. worker_id end

-- `token` is that of an attempt, or of a lock's holder.
local function request_stop(worker_id, token)
  call('SADD', stops_of(worker_id), token)
  call('PEXPIRE', stops_of(worker_id), DAY)
end
