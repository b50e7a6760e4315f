#include "support/subscriber.hpp"

#include <uvrdma/uvrdma.h>

using namespace test;

namespace {

/// What the C callbacks were told.
struct Log {
    static Log& of(void* user) { return *static_cast<Log*>(user); }
    static void on_done(int status, void* user) {
        of(user).statuses.push_back(status);
        if (status < 0) of(user).cause = uvrdma_error_message();
    }
    static void on_endpoint(uvrdma_endpoint_t* endpoint, int status, void* user) {
        of(user).endpoint = endpoint;
        on_done(status, user);
    }
    static void on_message(uvrdma_endpoint_t* /*endpoint*/, int status, const void* data, std::size_t size,
                           void* user) {
        if (status == 0) of(user).text.assign(static_cast<const char*>(data), size);
        on_done(status, user);
    }
    static void on_atomic(int status, std::uint64_t old_value, void* user) {
        of(user).text = std::to_string(old_value);
        on_done(status, user);
    }

    std::deque<int> statuses;
    std::string cause;
    std::string text;
    uvrdma_endpoint_t* endpoint = nullptr;
};

uvrdma_options_t options_for(Transport transport) {
    uvrdma_options_t options{};
    options.struct_size = sizeof options;
    options.transport = transport == Transport::verbs ? UVRDMA_TRANSPORT_VERBS : UVRDMA_TRANSPORT_SOFTWARE;
    if (setting().shares_memory) options.transport = UVRDMA_TRANSPORT_AUTOMATIC;
    return options;
}

/// A C server, and a C++ client.
struct CRig : Rig {
    CRig() { REQUIRE(uvrdma_session_open(&loop, nullptr, &session) == 0); }
    ~CRig() {
        Log closed;
        uvrdma_session_close(session, Log::on_done, &closed);
        CHECK(run_within([&] { return !closed.statuses.empty(); }, 60s));
    }

    int next() {
        run_until([&] { return !log.statuses.empty(); });
        const int status = log.statuses.front();
        log.statuses.pop_front();
        return status;
    }

    Side& be_called() {
        const uvrdma_options_t options = options_for(setting().server);
        uvrdma_listener_t* listener = nullptr;
        REQUIRE(uvrdma_listen(session, (host + ":0").c_str(), &options, Log::on_endpoint, &log, &listener) == 0);
        connected.emplace_back(dial(host + ":" + std::to_string(uvrdma_listener_port(listener))).endpoint).collect();
        REQUIRE(next() == 0);
        uvrdma_listener_close(listener);
        return connected.back();
    }

    uvrdma_session_t* session = nullptr;
    Log log;
};

} // namespace

TEST_CASE_FIXTURE(CRig, "C: messages wait while receiving is stopped, and the end follows them") {
    const Side& client = be_called();
    CHECK(uvrdma_peer_address(log.endpoint) == client.local_address());
    CHECK(uvrdma_send(log.endpoint, "lent", 4, Log::on_done, &log) == 0);
    CHECK(uvrdma_queued_bytes(log.endpoint) > 0);
    CHECK(uvrdma_send(log.endpoint, nullptr, 0, nullptr, nullptr) == 0);
    CHECK(next() == 0);
    await_messages(client, 2);

    uvrdma_recv_start(log.endpoint, Log::on_message, &log);
    uvrdma_recv_stop(log.endpoint);
    client.send("last");
    client.close();
    run_for(100ms);
    CHECK(log.statuses.empty());
    uvrdma_recv_start(log.endpoint, Log::on_message, &log);
    CHECK(next() == 0);
    CHECK(log.text == "last");
    CHECK(next() == UV_EOF);
    uvrdma_close(log.endpoint, Log::on_done, &log);
    CHECK(uvrdma_send(log.endpoint, "x", 1, Log::on_done, &log) == UV_ENOTCONN);
    CHECK(next() == 0);
}

TEST_CASE_FIXTURE(CRig, "C: a region serves its peer until it is closed, and atomics reach the peer's") {
    const Side& client = be_called();
    std::array<std::uint64_t, 1> theirs{5};
    const Region other = client_session->expose(theirs, Access::read_write);
    uvrdma_remote_key_t key{};
    CHECK(uvrdma_remote_key_from_bytes(other.key(client).to_bytes().data(), UVRDMA_REMOTE_KEY_SIZE, &key) == 0);
    uvrdma_fetch_add(log.endpoint, &key, 2, Log::on_atomic, &log);
    uvrdma_compare_swap(log.endpoint, &key, 7, 1, Log::on_atomic, &log);
    uvrdma_flush(log.endpoint, Log::on_done, &log);
    const int expected = setting().has_atomics() ? 0 : UV_ENOTSUP;
    for (const int status : {expected, expected, 0}) CHECK(next() == status);
    CHECK(log.text + std::to_string(theirs[0]) == (expected == 0 ? "71" : "05"));

    std::string memory = "exposed";
    uvrdma_region_t* region = nullptr;
    std::array<std::byte, UVRDMA_REMOTE_KEY_SIZE> bytes{};
    REQUIRE(uvrdma_expose(session, memory.data(), memory.size(), UVRDMA_ACCESS_READ, &region) == 0);
    CHECK(uvrdma_region_key(region, log.endpoint, &key) == 0);
    CHECK(uvrdma_remote_key_to_bytes(&key, bytes.data()) == 0);
    const std::array<Outcome, 2> reads;
    client.read(RemoteKey::from_bytes(bytes), reads[0].read_completion());
    CHECK_SUCCESS(await(reads[0]));
    CHECK(reads[0].data() == memory);
    uvrdma_region_close(region);
    client.read(RemoteKey::from_bytes(bytes), reads[1].read_completion());
    CHECK(await(reads[1]));
}

TEST_CASE_FIXTURE(CRig, "C: a group sends and receives") {
    uvrdma_group_options_t options{};
    options.struct_size = sizeof options;
    options.network_interface = host.c_str();
    uvrdma_group_t* group = nullptr;
    REQUIRE(uvrdma_join(session, own_group().c_str(), &options, Log::on_done, &log, &group) == 0);
    CHECK(next() == 0);
    const auto on_message = [](uvrdma_group_t*, int status, const void* data, std::size_t size, const char*,
                               void* user) { Log::on_message(nullptr, status, data, size, user); };
    uvrdma_group_recv_start(group, on_message, &log);
    uvrdma_group_send(group, "news", 4, nullptr, nullptr);
    CHECK(next() == 0);
    CHECK(log.text == "news");
    const std::string too_long(uvrdma_group_max_size(group) + 1, 'x');
    uvrdma_group_send(group, too_long.data(), too_long.size(), nullptr, nullptr);
    CHECK(next() == UV_EMSGSIZE);
    uvrdma_group_leave(group, Log::on_done, &log);
    CHECK(next() == UV_EMSGSIZE);
}

TEST_CASE_FIXTURE(CRig, "C: each failure is a negative code and a message, and no exception") {
    const auto check_refused = [](int status, const char* cause) {
        CHECK(status == UV_EINVAL);
        CHECK_MESSAGE(contains(uvrdma_error_message(), cause), std::string(uvrdma_error_message()));
    };
    uvrdma_options_t options{};
    uvrdma_remote_key_t key{};
    check_refused(uvrdma_listen(session, "no port", nullptr, Log::on_endpoint, &log, nullptr), "port is missing");
    check_refused(uvrdma_listen(session, ":0", &options, Log::on_endpoint, &log, nullptr), "struct_size");
    check_refused(uvrdma_connect(session, nullptr, nullptr, Log::on_endpoint, &log), "address is NULL");
    check_refused(uvrdma_send(nullptr, "x", 1, nullptr, nullptr), "endpoint is NULL");
    check_refused(uvrdma_remote_key_from_bytes("short", 5, &key), "not a remote key");

    const Listener gone = listen();
    gone.close();
    options = options_for(setting().client);
    options.struct_size = offsetof(uvrdma_options_t, timeout_ms); // as a program of an earlier release would have it
    options.receive_count = SIZE_MAX;
    CHECK(uvrdma_connect(session, gone.address().c_str(), &options, Log::on_endpoint, &log) == 0);
    CHECK(next() == UV_ECONNREFUSED);
    CHECK(contains(log.cause, gone.address()));
    CHECK(log.endpoint == nullptr);
}

TEST_CASE_FIXTURE(CRig, "C: a call that is made in the session's close callback gets its own callback") {
    be_called();
    const auto use_the_endpoint = [](int /*status*/, void* user) {
        uvrdma_endpoint_t* endpoint = Log::of(user).endpoint;
        CHECK(uvrdma_send(endpoint, "late", 4, Log::on_done, user) == 0);
        uvrdma_close(endpoint, Log::on_done, user);
    };
    uvrdma_session_close(session, use_the_endpoint, &log);
    REQUIRE(uvrdma_session_open(&loop, nullptr, &session) == 0); // for the rig to close
    run_until([&] { return log.statuses.size() == 2; }, 20s);
    CHECK(next() < 0);
    CHECK(next() == 0);
}
