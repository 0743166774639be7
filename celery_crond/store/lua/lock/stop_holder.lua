-- Asks the holder of a lock to stop. The lock stays held until it has.
-- Uses: stops
-- Input: worker and token, from the lock's value.
request_stop(input.worker, input.token)
return reply({})
