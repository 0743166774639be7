-- A keeper's answer to a roll call: the attempts that its worker has run lately, or still runs.
-- Uses: registry, states, history, runs, recovery, parking, locks, waiters, line, attempts
-- Input: worker; known_at, the keeper's last check-in before the roll call; attempts, each with
--   delivery and pid, and with ending or next if it is over.
local MORE_TIME = 1000

local function is_news(delivery, run)
  if not run then return not is_over(delivery) end
  -- The same message may have started again after the store gave its first delivery up.
  local is_redelivery = run.state == DEAD and run.attempt == delivery.attempt
    and run.token ~= delivery.token and run.worker ~= input.worker.id
  return is_redelivery or is_unknown_attempt(delivery, run)
end

for _, attempt in ipairs(input.attempts) do
  local delivery = attempt.delivery
  local run, given_up_text = find_run(delivery.job, delivery.key)
  local has_ended = attempt.ending or attempt.next
  local has_died = attempt.ending and attempt.ending.died
  if is_news(delivery, run) and not (has_died and given_up_text) then
    note_loss(input.known_at)
    run = restore_attempt(delivery, run, given_up_text, input.worker, attempt.pid)
  elseif run and has_ended and has_run(delivery, run) and not given_up_text then
    note_loss(input.known_at)
    mark_stray(delivery.job, delivery.key, 0)
  else
    run = nil
  end
  if run and has_ended then apply_result(delivery.job, delivery.key, run, attempt) end
end

-- The keeper may have more to tell.
local held_until = tonumber(call('HGET', meta, 'held_until')) or 0
call('HSET', meta, 'held_until', math.max(held_until, now + MORE_TIME))
return reply({})
