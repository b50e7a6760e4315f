// A Node addon that runs uvrdma on Node's own loop, with no thread and no polling.
//
//   request(address, text, callback)   sends one message, and calls callback(error, reply)
//   listen(address, answer)            replies to each message with answer(text), and returns {address, unref()}
//
// An answer that is no string closes its client.
#include "javascript.hpp"

#include <uvrdma/uvrdma.hpp>

#include <list>

namespace {

/// Node makes one for each thread that loads the addon.
struct Addon {
    explicit Addon(uv_loop_t* loop) : session(loop) {}

    uvrdma::Session session;
    std::list<uvrdma::Listener> listeners;
};

/// The callback of `request`. Only the first `succeed` or `fail` calls it.
class Reply {
public:
    Reply(napi_env env, napi_value callback) : callback_(env, callback) {}

    void succeed(std::string_view text) {
        if (std::exchange(is_given_, true)) return;
        napi_env env = callback_.env();
        const javascript::HandleScope scope(env);
        napi_value no_error = nullptr;
        napi_get_null(env, &no_error);
        callback_.call({no_error, javascript::from_text(env, text)});
    }

    void fail(std::string_view message) {
        if (std::exchange(is_given_, true)) return;
        napi_env env = callback_.env();
        const javascript::HandleScope scope(env);
        napi_value error = nullptr;
        napi_create_error(env, nullptr, javascript::from_text(env, message), &error);
        callback_.call({error});
    }

private:
    javascript::Function callback_;
    bool is_given_ = false;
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
    const std::optional<std::string> address = javascript::to_text(env, arguments[0]);
    const std::optional<std::string> text = javascript::to_text(env, arguments[1]);
    if (!address || !text || !javascript::is_function(env, arguments[2])) {
        napi_throw_type_error(env, nullptr, "request takes an address, a text and a callback");
        return nullptr;
    }

    uvrdma::Session& session = static_cast<Addon*>(data)->session;
    const auto reply = std::make_shared<Reply>(env, arguments[2]);
    session.connect(*address, [text, reply](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
        if (error) {
            reply->fail(error.message());
            return;
        }
        send_and_await_reply(server, *text, reply);
    });
    return nullptr;
}

void serve(const uvrdma::Endpoint& client, const std::shared_ptr<javascript::Function>& answer) {
    client.recv([client, answer](uvrdma::Buffer message) {
        napi_env env = answer->env();
        const javascript::HandleScope scope(env);
        napi_value result = answer->call({javascript::from_text(env, message.text())});
        const std::optional<std::string> reply = javascript::to_text(env, result);
        if (reply) {
            client.send(*reply);
        } else {
            client.close();
        }
    });
}

napi_value unref(napi_env env, napi_callback_info call) {
    void* data = nullptr;
    napi_get_cb_info(env, call, nullptr, nullptr, nullptr, &data);
    static_cast<uvrdma::Listener*>(data)->unref();
    return nullptr;
}

napi_value listen(napi_env env, napi_callback_info call) try {
    std::array<napi_value, 2> arguments{};
    std::size_t count = arguments.size();
    void* data = nullptr;
    napi_get_cb_info(env, call, &count, arguments.data(), nullptr, &data);
    const std::optional<std::string> address = javascript::to_text(env, arguments[0]);
    if (!address || !javascript::is_function(env, arguments[1])) {
        napi_throw_type_error(env, nullptr, "listen takes an address and a function");
        return nullptr;
    }

    Addon& addon = *static_cast<Addon*>(data);
    const auto answer = std::make_shared<javascript::Function>(env, arguments[1]);
    const auto on_client = [answer](const uvrdma::Endpoint& client) { serve(client, answer); };
    uvrdma::Listener& listener = addon.listeners.emplace_back(addon.session.listen(*address, on_client));

    napi_value object = nullptr;
    napi_create_object(env, &object);
    napi_set_named_property(env, object, "address", javascript::from_text(env, listener.address()));
    javascript::add_function(env, object, "unref", unref, &listener);
    return object;
} catch (const uvrdma::Error& error) {
    napi_throw_error(env, nullptr, error.what());
    return nullptr;
}

/// Node calls this when it shuts down, and waits until the hook is removed.
void close_session(napi_async_cleanup_hook_handle hook, void* data) {
    auto* addon = static_cast<Addon*>(data);
    addon->session.close([hook, addon] {
        delete addon;
        napi_remove_async_cleanup_hook(hook);
    });
}

} // namespace

NAPI_MODULE_INIT() {
    uv_loop_t* loop = nullptr;
    napi_get_uv_event_loop(env, &loop);
    auto* addon = new Addon(loop);
    napi_add_async_cleanup_hook(env, close_session, addon, nullptr);
    javascript::add_function(env, exports, "request", request, addon);
    javascript::add_function(env, exports, "listen", listen, addon);
    return exports;
}
