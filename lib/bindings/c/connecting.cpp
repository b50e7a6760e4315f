#include "bindings/c/endpoint_handle.hpp"
#include "bindings/c/options.hpp"
#include "loop/system_errors.hpp"
#include "protocol/hello.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

/// That of a connect is owned by its callback, and not by the session.
struct uvrdma_attempt_s : Handle {
    Attempt attempt;
    std::string private_data;
};

namespace {

Callback<std::string(const KeySource&)> private_data_maker(uvrdma_private_data_cb make, Protocol spoken, void* user) {
    if (!make) return {};
    const std::size_t capacity =
        spoken == Protocol::framed ? detail::protocol::max_user_data : detail::protocol::max_private_data;
    return [=](const KeySource& keys) {
        std::string data(capacity, '\0');
        const uvrdma_key_source_t source{keys};
        const int size = make(&source, data.data(), capacity, user);
        if (size < 0) throw detail::libuv_error(size, "make_private_data");
        if (std::cmp_greater(size, capacity)) {
            throw Error(std::errc::message_size, "make_private_data has returned more than its capacity");
        }
        return data.substr(0, static_cast<std::size_t>(size));
    };
}

} // namespace

int uvrdma_connect(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                   uvrdma_endpoint_cb done, void* user) {
    return uvrdma_connect_ex(session, address, options, nullptr, done, user, nullptr);
}

int uvrdma_connect_ex(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                      uvrdma_private_data_cb make_private_data, uvrdma_endpoint_cb done, void* user,
                      uvrdma_attempt_t** attempt) {
    return status_of_call([&] {
        non_null(done, "the callback");
        non_null(session, "the session");
        if (session->is_closing) throw Error(Errc::closed, "the session is closed");
        non_null(address, "the address");
        const Options settings = from_c(options);
        const auto handle = std::make_shared<uvrdma_attempt_t>();
        const auto finish = [=](const Error& error, const Endpoint& server) {
            status_of_call([&] { handle->private_data = server.private_data(); });
            report_endpoint(*session, error, server, done, user);
        };
        handle->attempt = session->session->connect(address, finish, settings,
                                                    private_data_maker(make_private_data, settings.protocol, user));
        if (attempt) *attempt = handle.get();
    });
}

int uvrdma_keep_connected(uvrdma_session_t* session, const char* address, const uvrdma_options_t* options,
                          uvrdma_endpoint_cb on_endpoint, void* user, uvrdma_attempt_t** attempt) {
    return status_of_call([&] {
        non_null(on_endpoint, "the callback");
        non_null(address, "the address");
        const Options settings = from_c(options);
        const auto hand_over = [=](const Endpoint& server) { on_endpoint(adopt(*session, server), 0, user); };
        auto* made = non_null(session, "the session")->make<uvrdma_attempt_t>([&](uvrdma_attempt_t& handle) {
            handle.attempt = session->session->keep_connected(address, hand_over, settings);
        });
        if (attempt) *attempt = made;
    });
}

void uvrdma_attempt_cancel(uvrdma_attempt_t* attempt) {
    if (!attempt) return;
    const auto held = hold(attempt);
    held->attempt.cancel();
    if (!held->is_released()) held->release();
}

const void* uvrdma_attempt_private_data(const uvrdma_attempt_t* attempt, size_t* size) {
    return give_bytes(attempt ? attempt->private_data : std::string_view(), size);
}
