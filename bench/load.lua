-- Makes wrk number each request and check each reply. load.py passes the arguments and reads the output.

local template, placeholder, number_format, most, wanted, unwanted
local serial = 0

function init(args)
  template, placeholder, most, wanted = args[1], args[2], tonumber(args[3]), args[4]
  unwanted = { unpack(args, 5) }
  number_format = "%0" .. #placeholder .. "d"
  -- Global, since that is all that `done` can read of a thread.
  accepted, rejected, example = 0, 0, ""
end

function request()
  serial = serial + 1
  return (template:gsub(placeholder, number_format:format(serial)))
end

local function is_good(status, body)
  for _, text in ipairs(unwanted) do
    if body:find(text, 1, true) then return false end
  end
  return status == 200 and body:find(wanted, 1, true) ~= nil
end

-- wrk sleeps out its duration even after its thread has stopped, so load.py is asked to interrupt it.
local function stop()
  wrk.thread:stop()
  print("stopped")
  io.flush()
end

function response(status, _, body)
  body = body or ""
  if is_good(status, body) then
    accepted = accepted + 1
    if accepted == most then stop() end
  else
    rejected = rejected + 1
    if rejected == 1 then
      example = status .. " " .. body:sub(1, 600):gsub("%s+", " ")
      stop()
    end
  end
end

local worker

function setup(thread)
  worker = thread
end

function done(summary, latency)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  print("result", worker:get("accepted"), worker:get("rejected"), broken, summary.duration, latency:percentile(50))
  print("example", worker:get("example"))
end
