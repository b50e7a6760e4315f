-- Runs a uvrdma server on luv's own loop, through LuaJIT's FFI. libuvrdma.so must be on the loader's path.
local ffi = require("ffi")
require("luv")

ffi.cdef([[
void* luv_loop(void* state);

const char* uvrdma_error_message(void);
int uvrdma_session_open(void* loop, const void* options, void** session);
int uvrdma_listen(void* session, const char* address, const void* options,
                  void (*on_endpoint)(void* endpoint, int status, void* user), void* user, void** listener);
const char* uvrdma_listener_address(const void* listener);
void uvrdma_listener_unref(void* listener);
int uvrdma_recv_start(void* endpoint,
                      void (*on_message)(void* endpoint, int status, const char* data, size_t size, void* user),
                      void* user);
int uvrdma_send(void* endpoint, const char* data, size_t size, void* done, void* user);
void uvrdma_close(void* endpoint, void* closed, void* user);
]])
local library = ffi.load("uvrdma")

local function check(status)
    if status < 0 then
        error(ffi.string(library.uvrdma_error_message()), 0)
    end
end

-- luv gives its loop to any lua_State, and the address of a coroutine is one.
local function loop_of_luv()
    local luv = ffi.load(package.searchpath("luv", package.cpath))
    local any_thread = coroutine.create(print)
    local address = tonumber(string.format("%p", any_thread))
    return luv.luv_loop(ffi.cast("void*", address))
end

local function open_session()
    local result = ffi.new("void*[1]")
    check(library.uvrdma_session_open(loop_of_luv(), nil, result))
    return result[0]
end

local session = open_session()
local uvrdma = {}

-- Replies to each message with answer(text). Returns the listener, which has an address and unref().
function uvrdma.listen(address, answer)
    -- It is made once, because LuaJIT has room for only so many C callbacks.
    local on_message = ffi.cast("void (*)(void*, int, const char*, size_t, void*)", function(client, status, data, size)
        if status < 0 then
            library.uvrdma_close(client, nil, nil)
            return
        end
        local has_answered, reply = pcall(answer, ffi.string(data, size)) -- a Lua error must not cross the library
        if has_answered and type(reply) == "string" then
            library.uvrdma_send(client, reply, #reply, nil, nil)
        else
            io.stderr:write("a message got no string for an answer: ", tostring(reply), "\n")
            library.uvrdma_close(client, nil, nil)
        end
    end)
    local function on_client(client)
        library.uvrdma_recv_start(client, on_message, nil)
    end

    local result = ffi.new("void*[1]")
    check(library.uvrdma_listen(session, address, nil, on_client, nil, result))
    local listener = result[0]
    return {
        address = ffi.string(library.uvrdma_listener_address(listener)),
        unref = function()
            library.uvrdma_listener_unref(listener)
        end,
    }
end

return uvrdma
