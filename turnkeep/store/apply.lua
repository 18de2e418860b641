-- Runs a program built by script.py, atomically.
-- ARGV[1] is a JSON list of instructions: op, operand, extra, key index (0 for none), command, arguments.
-- Stored values never pass through cjson: a number in an operand's or argument's place points into ARGV.
--   do      run the command
--   read    run it and return its reply
--   = ~ <   compare its reply with the operand. If that fails, `extra` is either the number of
--           instructions to skip or the label with which to refuse the whole program.
local function value(arg)
  return type(arg) == 'number' and ARGV[arg] or arg
end

local program, replies, at = cjson.decode(ARGV[1]), {''}, 1
while at <= #program do
  local instruction = program[at]
  local op, extra = instruction[1], instruction[3]
  local command = {instruction[5], KEYS[instruction[4]]}
  for n = 6, #instruction do
    command[#command + 1] = value(instruction[n])
  end
  local reply = redis.call(unpack(command))
  at = at + 1
  if op == 'read' then
    replies[#replies + 1] = reply
  elseif op ~= 'do' then
    local operand, holds = value(instruction[2])
    if op == '<' then
      holds = (tonumber(reply) or 0) < tonumber(operand)
    else
      holds = (tostring(reply or '') == operand) == (op == '=')
    end
    if not holds then
      if type(extra) == 'string' then return {extra} end
      at = at + extra
    end
  end
end
return replies
