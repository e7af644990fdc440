
local left

-- Grants the reservation, or returns the first limit that refuses it.
local function decide()
  local period = budget and redis.call('HMGET', spent, 'total', seeded)
  if not account_is_seeded or (budget and not period[2]) then return 'unseeded' end
  left = budget and budget - (tonumber(period[1]) or 0)
  -- The hold already exists if this script is being retried after a lost reply.
  if redis.call('ZSCORE', holds, given.hold) then return 'granted' end

  if left and left <= 0 then return 'budget' end
  if given.purpose == 'renewal' then rpm, tpm, concurrency = nil, nil, nil end
  local is_too_soon = rpm and requests_full_in + refill_time(1, rpm) > MINUTE
  if given.purpose == 'peek' then return is_too_soon and 'requests' or 'granted' end
  if concurrency and in_flight - extras >= concurrency then return 'concurrency' end
  if tpm and tokens_full_in + refill_time(math.min(given.tokens, tpm), tpm) > MINUTE then return 'tokens' end
  if is_too_soon then return 'requests' end
  if left and ((held > 0 and left <= held + given.margin) or warming_up) then return 'unsettled' end

  if rpm then requests_full_in = requests_full_in + refill_time(1, rpm) end
  if tpm then tokens_full_in = tokens_full_in + refill_time(given.tokens, tpm) end
  hold(given.hold)
  return 'granted'
end

local verdict = decide()
save()
return { verdict, requests_full_in, tokens_full_in, math.min(math.max(left or 0, 0), 2 ^ 53) }
