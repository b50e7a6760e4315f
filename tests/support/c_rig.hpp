#pragma once

#include "support/rig.hpp"

#include <uvrdma/uvrdma.h>

namespace test {

/// What the C callbacks were told.
struct Log {
    static Log& of(void* user) { return *static_cast<Log*>(user); }
    static void on_done(int status, void* user) {
        of(user).statuses.push_back(status);
        if (status == 0) return;
        of(user).cause = uvrdma_error_message();
        of(user).errc = uvrdma_error_errc();
    }
    static void on_endpoint(uvrdma_endpoint_t* endpoint, int status, void* user) {
        of(user).endpoint = endpoint;
        on_done(status, user);
    }
    static void on_reply(int status, const void* data, std::size_t size, void* user) {
        if (status == 0) of(user).text.assign(static_cast<const char*>(data), size);
        on_done(status, user);
    }
    static void on_message(uvrdma_endpoint_t* /*endpoint*/, int status, const void* data, std::size_t size,
                           void* user) {
        on_reply(status, data, size, user);
    }
    static void on_atomic(int status, std::uint64_t old_value, void* user) {
        of(user).text = std::to_string(old_value);
        on_done(status, user);
    }

    std::deque<int> statuses;
    std::string cause;
    uvrdma_errc_t errc = UVRDMA_ERRC_NONE;
    std::string text;
    uvrdma_endpoint_t* endpoint = nullptr;
};

/// One of the C structs that may grow, with its size set and all else zero.
template <class Struct> Struct sized() {
    Struct made{};
    made.struct_size = sizeof made;
    return made;
}

inline uvrdma_options_t options_for(Transport transport) {
    auto options = sized<uvrdma_options_t>();
    options.transport = static_cast<uvrdma_transport_t>(setting().request_for(transport));
    options.crc = setting().crc.has_value();
    return options;
}

/// The bytes that a C function gives out with their size.
template <class Handle> std::string bytes_from(const void* (*get)(const Handle*, std::size_t*), const Handle* handle) {
    std::size_t size = SIZE_MAX;
    const void* data = get(handle, &size);
    return {static_cast<const char*>(data), size};
}

inline uv_buf_t buf_of(std::string& text) {
    return uv_buf_init(text.data(), static_cast<unsigned>(text.size()));
}

inline uvrdma_remote_key_t c_key_of(const RemoteKey& key) {
    return {key.address(), key.size(), key.rkey(), static_cast<uvrdma_access_t>(key.access())};
}

inline void check_refused(int status, const char* cause, int expected = UV_EINVAL) {
    CHECK(status == expected);
    CHECK_MESSAGE(contains(uvrdma_error_message(), cause), std::string(uvrdma_error_message()));
}

/// Opens a session with the secret of TEST_SECRET, if there is one.
inline int open_with_test_secret(uv_loop_t* loop, uvrdma_session_t** session) {
    const std::optional<std::string>& secret = setting().secret;
    if (!secret) return uvrdma_session_open(loop, nullptr, session);
    return uvrdma_session_open_with_secret(loop, nullptr, secret->data(), secret->size(), session);
}

/// A C session, whose peers are the rig's C++ sessions.
struct CRig : Rig {
    CRig() { REQUIRE(open_with_test_secret(&loop, &session) == 0); }
    // Not a close, whose callbacks would use the test's locals.
    ~CRig() { uvrdma_session_destroy(session); }

    /// As `drop_secret`, and for the C session too.
    void drop_all_secrets() {
        if (!setting().secret) return;
        drop_secret();
        uvrdma_session_destroy(std::exchange(session, nullptr));
        REQUIRE(uvrdma_session_open(&loop, nullptr, &session) == 0);
    }

    int next(Log& from) {
        run_until([&] { return !from.statuses.empty(); });
        const int status = from.statuses.front();
        from.statuses.pop_front();
        return status;
    }
    int next() { return next(log); }

    /// A listener on a free port, whose endpoints go to `log`.
    uvrdma_listener_t* listen_in_c() {
        uvrdma_listener_t* listener = nullptr;
        const std::string address = host + ":0";
        REQUIRE(uvrdma_listen(session, address.c_str(), &c_server_options, Log::on_endpoint, &log, &listener) == 0);
        return listener;
    }

    /// Returns a C++ client of the C server, whose endpoint is `log.endpoint`.
    Side& be_called() {
        uvrdma_listener_t* listener = listen_in_c();
        connected.emplace_back(dial(host + ":" + std::to_string(uvrdma_listener_port(listener))).endpoint).collect();
        REQUIRE(next() == 0);
        uvrdma_listener_close(listener);
        return connected.back();
    }

    void close_session() {
        Log closed;
        uvrdma_session_close(std::exchange(session, nullptr), Log::on_done, &closed);
        CHECK(next(closed) == 0);
    }

    uvrdma_session_t* session = nullptr;
    uvrdma_options_t c_server_options = options_for(setting().server);
    uvrdma_options_t c_client_options = options_for(setting().client);
    Log log;
};

} // namespace test
