-- Runs a program built by script.py, atomically.
-- An instruction is: op, operand, extra, key index (0 for none), command, argument count, arguments.
--   do      run the command
--   read    run it and return its reply
--   = ~ <   compare its reply with the operand. If that fails, `extra` is either the number of
--           instructions to skip or the label with which to refuse the whole program.
local replies, at, skip = {''}, 1, 0
while at <= #ARGV do
  local op, operand, extra = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  local key, command = KEYS[tonumber(ARGV[at + 3])], ARGV[at + 4]
  local first = at + 6
  at = first + tonumber(ARGV[at + 5])
  if skip > 0 then
    skip = skip - 1
  else
    local reply
    if key then
      reply = redis.call(command, key, unpack(ARGV, first, at - 1))
    else
      reply = redis.call(command, unpack(ARGV, first, at - 1))
    end
    if op == 'read' then
      replies[#replies + 1] = reply
    elseif op ~= 'do' then
      local holds
      if op == '<' then
        holds = (tonumber(reply) or 0) < tonumber(operand)
      else
        holds = (tostring(reply or '') == operand) == (op == '=')
      end
      if not holds then
        skip = tonumber(extra)
        if not skip then return {extra} end
      end
    end
  end
end
return replies
