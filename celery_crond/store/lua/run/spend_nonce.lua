-- Spends a signature's nonce. Its owner may ask again, in case the reply was lost.
-- Input: nonce, token, expires.
-- Reply: 'fresh', 'replayed' or 'expired'.
if now >= input.expires then return reply('expired') end
stamp_format()
local key = base .. 'nonce:' .. input.nonce
call('SET', key, input.token, 'NX', 'PX', input.expires - now)
return reply(call('GET', key) == input.token and 'fresh' or 'replayed')
