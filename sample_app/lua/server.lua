-- Serves clients beside a timer of luv's own, until one says "stop". In this folder: luajit server.lua ADDRESS
local uv = require("luv")
local uvrdma = require("uvrdma")

local ticks = 0
local timer = uv.new_timer()
timer:start(10, 10, function()
    ticks = ticks + 1
end)

local listener = uvrdma.listen(arg[1], function(text)
    if text == "stop" then
        timer:stop()
    end
    return text .. " after " .. ticks .. " ticks"
end)
listener.unref() -- so only the timer and the clients keep the loop running
print("listening on " .. listener.address)
io.stdout:flush()
uv.run()
