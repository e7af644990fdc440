
-- Merges one process's report. A writer's total is monotonic, so a stale or repeated report does not change it.
if budget then
  local lapsed = 'lapsed:' .. given.writer
  if given.kind == 'for_dead_writer' then
    -- The ledger and this counter have each estimated the dead writer's last calls. Keep the higher estimate.
    local known = redis.call('HMGET', spent, given.writer, lapsed)
    table.insert(given.totals, { given.writer, (tonumber(known[1]) or 0) + (tonumber(known[2]) or 0) })
  end
  for _, total in ipairs(given.totals) do
    local writer, amount = total[1], math.min(total[2], 2 ^ 53)
    local rise = amount - (tonumber(redis.call('HGET', spent, writer)) or 0)
    if rise > 0 or (given.kind == 'correction' and writer == given.writer) then
      redis.call('HSET', spent, writer, whole(amount))
      redis.call('HINCRBY', spent, 'total', whole(rise))
    end
  end
  -- The writer's total and holds now cover all its calls, so reverse the charges for its expired holds.
  redis.call('HINCRBY', spent, 'total', whole(0 - (redis.call('HGET', spent, lapsed) or 0)))
  redis.call('HDEL', spent, lapsed)

  if given.seeds then redis.call('HSET', spent, seeded, 1) end
  if period_end > 0 then redis.call('EXPIREAT', spent, whole((period_end + 1) * 86400)) end
end

for _, name in ipairs(given.released) do release(name) end
for _, name in ipairs(given.live) do hold(name) end

if warming_up or not account_is_seeded then
  requests_full_in = math.max(requests_full_in, given.requests_full_in)
  tokens_full_in = math.max(tokens_full_in, given.tokens_full_in)
elseif tpm and KEYS[5] and redis.call('SET', KEYS[5], 1, 'NX', 'EX', 30) then
  -- A correction is relative, so its marker key keeps a retried script from applying it twice.
  tokens_full_in = math.max(tokens_full_in + refill_time(given.token_correction, tpm), 0)
end
if given.seeds then redis.call('HSET', account, seeded, 1) end
save()
