-- Sets a value that expires. Callers choose the names, so past a number of them, those nearest their end are dropped.
local name, index = KEYS[1], KEYS[2]
local value, seconds = ARGV[1], ARGV[2]
local MOST = 200000

local now = tonumber(redis.call('TIME')[1])
redis.call('SET', name, value, 'EX', seconds)
redis.call('ZADD', index, now + seconds, name)
if redis.call('TTL', index) < tonumber(seconds) then redis.call('EXPIRE', index, seconds) end
if redis.call('ZCARD', index) > MOST then redis.call('DEL', redis.call('ZPOPMIN', index)[1]) end
