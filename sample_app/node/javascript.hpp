#pragma once

// The little of Node-API that the addon needs.
#include <node_api.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace javascript {

inline napi_value from_text(napi_env env, std::string_view text) {
    napi_value value = nullptr;
    napi_create_string_utf8(env, text.data(), text.size(), &value);
    return value;
}

/// Empty if `value` is not a string.
inline std::optional<std::string> to_text(napi_env env, napi_value value) {
    std::size_t size = 0;
    if (napi_get_value_string_utf8(env, value, nullptr, 0, &size) != napi_ok) return std::nullopt;
    std::string text(size, '\0');
    napi_get_value_string_utf8(env, value, text.data(), size + 1, nullptr);
    return text;
}

inline bool is_function(napi_env env, napi_value value) {
    napi_valuetype type = napi_undefined;
    napi_typeof(env, value, &type);
    return type == napi_function;
}

inline void add_function(napi_env env, napi_value object, const char* name, napi_callback body, void* data) {
    napi_value function = nullptr;
    napi_create_function(env, name, NAPI_AUTO_LENGTH, body, data, &function);
    napi_set_named_property(env, object, name, function);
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

/// Keeps a JavaScript function for a libuv callback to call.
class Function {
public:
    Function(napi_env env, napi_value function) : env_(env) { napi_create_reference(env, function, 1, &reference_); }
    Function(const Function&) = delete;
    Function& operator=(const Function&) = delete;
    ~Function() { napi_delete_reference(env_, reference_); }

    napi_env env() const { return env_; }

    /// Returns null or `undefined` if the function has thrown, or if Node is shutting down.
    napi_value call(std::initializer_list<napi_value> arguments) const {
        napi_value function = nullptr;
        napi_get_reference_value(env_, reference_, &function);
        napi_value global = nullptr;
        napi_get_global(env_, &global);
        napi_value result = nullptr;
        const napi_status status =
            napi_make_callback(env_, nullptr, global, function, arguments.size(), arguments.begin(), &result);
        if (status == napi_ok) return result;
        if (status == napi_pending_exception) { // no JavaScript caller is there to catch it
            napi_value exception = nullptr;
            napi_get_and_clear_last_exception(env_, &exception);
            napi_fatal_exception(env_, exception);
        }
        return nullptr;
    }

private:
    napi_env env_;
    napi_ref reference_ = nullptr;
};

} // namespace javascript
