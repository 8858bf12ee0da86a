-- Sends a file's requests in turn, and checks each answer against what its tag must give.
local requests, expected, threads, sent = {}, {}, {}, 0
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  for line in io.lines(args[1]) do
    local tag, key, path, body, answer = line:match("^([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t(.*)$")
    if key ~= "" then
      wrk.headers.authorization = "Bearer " .. key
    end
    table.insert(requests, wrk.format("POST", path, nil, body))
    expected[tag] = answer
  end
end

function request()
  sent = sent % #requests + 1
  return requests[sent]
end

function response(status, _, body)
  local answer = status == 200 and expected[body:match('"tag":(%d+)')]
  if not (answer and body:find(answer, 1, true)) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  io.write(string.format('{"perSecond":%f,"p50Ms":%f,"p99Ms":%f,"failed":%d}\n',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, failed))
end
