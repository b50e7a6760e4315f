#include "support/c_rig.hpp"
#include "support/subscriber.hpp"

using namespace test;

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
    CHECK(uvrdma_error_errc() == UVRDMA_ERRC_CLOSED);
    CHECK(next() == 0);
    close_session();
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
    close_session();
}

TEST_CASE_FIXTURE(CRig, "C: a group sends and receives") {
    drop_all_secrets();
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
    CHECK(uvrdma_group_drain(group, Log::on_done, &log) == 0);
    CHECK(next() == 0);
    CHECK(uvrdma_group_is_open(group));
    const bool has_fallen_back = uvrdma_group_transport(group) == UVRDMA_TRANSPORT_SOFTWARE;
    CHECK(has_fallen_back == (*uvrdma_group_fallback_reason(group) != '\0'));

    Log ended;
    uvrdma_group_on_close(group, Log::on_done, &ended);
    const std::string too_long(uvrdma_group_max_size(group) + 1, 'x');
    uvrdma_group_send(group, too_long.data(), too_long.size(), nullptr, nullptr);
    CHECK(next() == UV_EMSGSIZE);
    CHECK(next(ended) == UV_EMSGSIZE);
    CHECK_FALSE(uvrdma_group_is_open(group));
    uvrdma_group_leave(group, Log::on_done, &log);
    CHECK(next() == UV_EMSGSIZE);
    close_session();
}

TEST_CASE_FIXTURE(CRig, "C: an endpoint tells its facts and its counters") {
    c_server_options.max_queued_bytes = 12345;
    client_options.max_message_size = 1000;
    client_options.private_data = std::string("a\0b", 3);
    const Side& client = be_called();
    const uvrdma_endpoint_t* server = log.endpoint;
    CHECK(uvrdma_endpoint_session(server) == session);
    CHECK(uvrdma_is_open(server));
    CHECK_FALSE(uvrdma_is_plain(server));
    CHECK(uvrdma_max_queued_bytes(server) == 12345);
    CHECK(uvrdma_max_message_size(server) == 1000);
    CHECK(std::string(uvrdma_transport_name(uvrdma_transport(server))) == to_string(setting().server));
    CHECK((uvrdma_shares_memory(server) != 0) == setting().shares_memory);
    CHECK((uvrdma_is_encrypted(server) != 0) == (setting().secret && setting().is_on_tcp()));
    CHECK((*uvrdma_device(server) != '\0') == (setting().server == Transport::verbs));
    CHECK(uvrdma_local_address(server) == client.peer_address());
    CHECK(bytes_from(uvrdma_private_data, server) == client_options.private_data);

    uvrdma_send(log.endpoint, "four", 4, nullptr, nullptr);
    uvrdma_recv_start(log.endpoint, Log::on_message, &log);
    client.send("a");
    client.send("bc");
    CHECK(next() + next() == 0);
    auto counters = sized<uvrdma_counters_t>();
    CHECK(uvrdma_counters(server, &counters) == 0);
    CHECK(counters.messages_sent == 1);
    CHECK(counters.bytes_sent == 4);
    CHECK(counters.messages_received == 2);
    CHECK(counters.bytes_received == 3);

    auto total = sized<uvrdma_session_counters_t>();
    CHECK(uvrdma_session_counters(session, &total) == 0);
    CHECK(std::vector{total.messages_sent, total.bytes_sent, total.bytes_written} ==
          std::vector{counters.messages_sent, counters.bytes_sent, counters.bytes_written});
    CHECK(std::vector{total.messages_received, total.bytes_received, total.bytes_read} ==
          std::vector{counters.messages_received, counters.bytes_received, counters.bytes_read});
}

TEST_CASE_FIXTURE(CRig, "C: counters fill a shorter or a longer struct to its size, and no further") {
    be_called();
    struct {
        uvrdma_session_counters_t known;
        std::uint64_t later_field;
    } counters{{}, 7};
    check_refused(uvrdma_session_counters(session, &counters.known), "counters.struct_size");

    counters.known.struct_size = offsetof(uvrdma_session_counters_t, connections_accepted);
    CHECK(uvrdma_session_counters(session, &counters.known) == 0);
    CHECK(counters.known.connections_open == 1);
    CHECK(counters.known.connections_accepted == 0);

    counters.known.struct_size = sizeof counters;
    CHECK(uvrdma_session_counters(session, &counters.known) == 0);
    CHECK(counters.known.struct_size == sizeof counters);
    CHECK(counters.known.connections_accepted == 1);
    CHECK(counters.known.receive_budget_used > 0);
    CHECK(counters.later_field == 0);
}

TEST_CASE_FIXTURE(CRig, "C: a timer runs once, whether its time comes, it is cancelled or its session closes") {
    uvrdma_timer_t* timer = nullptr;
    CHECK(uvrdma_start_timer(session, 1, Log::on_done, &log, nullptr) == 0);
    CHECK(uvrdma_start_timer(session, UINT64_MAX, Log::on_done, &log, &timer) == 0);
    CHECK(uvrdma_start_timer(session, UINT64_MAX, Log::on_done, &log, nullptr) == 0);
    CHECK(next() == 0);
    run_for(20ms);
    CHECK(log.statuses.empty());
    uvrdma_timer_cancel(timer);
    CHECK(next() == UV_ECANCELED);
    close_session();
    CHECK(log.statuses == std::deque<int>{UV_ECANCELED});
}

TEST_CASE_FIXTURE(CRig, "C: each failure is a negative code and a message, and no exception") {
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
    options.struct_size = offsetof(uvrdma_options_t, timeout_ms); // so the next field is not read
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
    uvrdma_session_close(std::exchange(session, nullptr), use_the_endpoint, &log);
    run_until([&] { return log.statuses.size() == 2; }, 20s);
    CHECK(next() < 0);
    CHECK(next() == 0);
}
