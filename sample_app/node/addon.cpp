// A Node addon that runs uvrdma on Node's own loop, with no thread and no polling.
// It exports request(address, text, callback), which sends one message and gives the reply.
#include <node_api.h>
#include <uvrdma/uvrdma.hpp>

namespace {

/// A JavaScript callback(error, text) that is called once, from outside JavaScript.
class Reply {
public:
    Reply(napi_env env, napi_value callback) : env_(env) { napi_create_reference(env, callback, 1, &callback_); }

    void give(bool is_error, std::string_view text) {
        if (!callback_) return;
        napi_handle_scope scope = nullptr;
        napi_open_handle_scope(env_, &scope);
        std::array<napi_value, 2> arguments{};
        napi_create_string_utf8(env_, text.data(), text.size(), &arguments[1]);
        is_error ? napi_create_error(env_, nullptr, arguments[1], arguments.data())
                 : napi_get_null(env_, arguments.data());
        napi_value callback = nullptr;
        napi_value global = nullptr;
        napi_value thrown = nullptr;
        napi_get_reference_value(env_, callback_, &callback);
        napi_delete_reference(env_, std::exchange(callback_, nullptr));
        napi_get_global(env_, &global);
        if (napi_make_callback(env_, nullptr, global, callback, is_error ? 1 : 2, arguments.data(), nullptr) ==
            napi_pending_exception) {
            napi_get_and_clear_last_exception(env_, &thrown);
            napi_fatal_exception(env_, thrown);
        }
        napi_close_handle_scope(env_, scope);
    }

private:
    napi_env env_;
    napi_ref callback_ = nullptr;
};

std::optional<std::string> text_of(napi_env env, napi_value value) {
    std::size_t size = 0;
    if (napi_get_value_string_utf8(env, value, nullptr, 0, &size) != napi_ok) return std::nullopt;
    std::string text(size, '\0');
    napi_get_value_string_utf8(env, value, text.data(), size + 1, nullptr);
    return text;
}

napi_value request(napi_env env, napi_callback_info call) {
    std::array<napi_value, 3> arguments{};
    std::size_t count = arguments.size();
    void* session = nullptr;
    napi_valuetype last = napi_undefined;
    napi_get_cb_info(env, call, &count, arguments.data(), nullptr, &session);
    napi_typeof(env, arguments[2], &last);
    const auto address = text_of(env, arguments[0]);
    const auto text = text_of(env, arguments[1]);
    if (!address || !text || last != napi_function) {
        napi_throw_type_error(env, nullptr, "request takes an address, a text and a callback");
        return nullptr;
    }

    const auto reply = std::make_shared<Reply>(env, arguments[2]);
    static_cast<uvrdma::Session*>(session)->connect(
        *address, [=](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
            if (error) return reply->give(true, error.message());
            server.on_close([=](const uvrdma::Error& cause) {
                reply->give(true, cause ? cause.message() : "the server closed without a reply");
            });
            server.send(*text);
            server.recv([=](uvrdma::Buffer message) {
                server.close();
                reply->give(false, message.text());
            });
        });
    return nullptr;
}

} // namespace

NAPI_MODULE_INIT() {
    uv_loop_t* loop = nullptr;
    napi_get_uv_event_loop(env, &loop);
    auto* session = new uvrdma::Session(loop);
    const auto close = [](napi_async_cleanup_hook_handle hook, void* own) {
        static_cast<uvrdma::Session*>(own)->close([hook, own] {
            delete static_cast<uvrdma::Session*>(own);
            napi_remove_async_cleanup_hook(hook);
        });
    };
    napi_add_async_cleanup_hook(env, close, session, nullptr);
    napi_value function = nullptr;
    napi_create_function(env, "request", NAPI_AUTO_LENGTH, request, session, &function);
    napi_set_named_property(env, exports, "request", function);
    return exports;
}
