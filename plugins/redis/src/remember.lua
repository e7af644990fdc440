-- Sets a value that expires. Callers choose the names, so their number is capped by evicting the oldest.
local name, index = KEYS[1], KEYS[2]
local value, seconds = ARGV[1], ARGV[2]
local MOST = 200000

redis.call('SET', name, value, 'EX', seconds)
redis.call('ZADD', index, redis.call('TIME')[1], name)
redis.call('EXPIRE', index, seconds)
if redis.call('ZCARD', index) > MOST then redis.call('DEL', redis.call('ZPOPMIN', index)[1]) end
