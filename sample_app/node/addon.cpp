// A Node addon that runs uvrdma on Node's own loop, with no thread and no polling.
// It exports request(address, text, callback), which sends one message and gives the reply.
#include <node_api.h>
#include <uvrdma/uvrdma.hpp>

namespace {

napi_value to_javascript(napi_env env, std::string_view text) {
    napi_value value = nullptr;
    napi_create_string_utf8(env, text.data(), text.size(), &value);
    return value;
}

/// Empty if `value` is not a string.
std::optional<std::string> from_javascript(napi_env env, napi_value value) {
    std::size_t size = 0;
    if (napi_get_value_string_utf8(env, value, nullptr, 0, &size) != napi_ok) return std::nullopt;
    std::string text(size, '\0');
    napi_get_value_string_utf8(env, value, text.data(), size + 1, nullptr);
    return text;
}

bool is_function(napi_env env, napi_value value) {
    napi_valuetype type = napi_undefined;
    napi_typeof(env, value, &type);
    return type == napi_function;
}

/// Node needs one of these around the JavaScript values that a libuv callback makes.
class HandleScope {
public:
    explicit HandleScope(napi_env env) : env_(env) { napi_open_handle_scope(env, &scope_); }
    HandleScope(const HandleScope&) = delete;
    HandleScope& operator=(const HandleScope&) = delete;
    ~HandleScope() { napi_close_handle_scope(env_, scope_); }

private:
    napi_env env_;
    napi_handle_scope scope_ = nullptr;
};

/// A JavaScript callback(error, text). Only the first `succeed` or `fail` calls it.
class Reply {
public:
    Reply(napi_env env, napi_value callback) : env_(env) { napi_create_reference(env, callback, 1, &callback_); }

    void succeed(std::string_view text) {
        if (!callback_) return;
        const HandleScope scope(env_);
        napi_value no_error = nullptr;
        napi_get_null(env_, &no_error);
        call({no_error, to_javascript(env_, text)});
    }

    void fail(std::string_view message) {
        if (!callback_) return;
        const HandleScope scope(env_);
        napi_value error = nullptr;
        napi_create_error(env_, nullptr, to_javascript(env_, message), &error);
        call({error});
    }

private:
    void call(std::initializer_list<napi_value> arguments) {
        napi_value callback = nullptr;
        napi_get_reference_value(env_, callback_, &callback);
        napi_delete_reference(env_, callback_);
        callback_ = nullptr;

        napi_value global = nullptr;
        napi_get_global(env_, &global);
        const napi_status status =
            napi_make_callback(env_, nullptr, global, callback, arguments.size(), arguments.begin(), nullptr);
        if (status == napi_pending_exception) { // no JavaScript caller is there to catch it
            napi_value exception = nullptr;
            napi_get_and_clear_last_exception(env_, &exception);
            napi_fatal_exception(env_, exception);
        }
    }

    napi_env env_;
    napi_ref callback_ = nullptr;
};

void send_and_await_reply(const uvrdma::Endpoint& server, const std::string& text,
                          const std::shared_ptr<Reply>& reply) {
    server.on_close([reply](const uvrdma::Error& error) {
        const std::string cause = error ? error.message() : "the server closed without a reply";
        reply->fail(cause);
    });
    server.send(text);
    server.recv([server, reply](uvrdma::Buffer message) {
        server.close();
        reply->succeed(message.text());
    });
}

napi_value request(napi_env env, napi_callback_info call) {
    std::array<napi_value, 3> arguments{};
    std::size_t count = arguments.size();
    void* data = nullptr;
    napi_get_cb_info(env, call, &count, arguments.data(), nullptr, &data);
    const std::optional<std::string> address = from_javascript(env, arguments[0]);
    const std::optional<std::string> text = from_javascript(env, arguments[1]);
    if (!address || !text || !is_function(env, arguments[2])) {
        napi_throw_type_error(env, nullptr, "request takes an address, a text and a callback");
        return nullptr;
    }

    auto* session = static_cast<uvrdma::Session*>(data);
    const auto reply = std::make_shared<Reply>(env, arguments[2]);
    session->connect(*address, [text, reply](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
        if (error) {
            reply->fail(error.message());
            return;
        }
        send_and_await_reply(server, *text, reply);
    });
    return nullptr;
}

/// Node calls this when it shuts down, and waits until the hook is removed.
void close_session(napi_async_cleanup_hook_handle hook, void* data) {
    auto* session = static_cast<uvrdma::Session*>(data);
    session->close([hook, session] {
        delete session;
        napi_remove_async_cleanup_hook(hook);
    });
}

} // namespace

NAPI_MODULE_INIT() {
    uv_loop_t* loop = nullptr;
    napi_get_uv_event_loop(env, &loop);
    auto* session = new uvrdma::Session(loop);
    napi_add_async_cleanup_hook(env, close_session, session, nullptr);

    napi_value function = nullptr;
    napi_create_function(env, "request", NAPI_AUTO_LENGTH, request, session, &function);
    napi_set_named_property(env, exports, "request", function);
    return exports;
}
