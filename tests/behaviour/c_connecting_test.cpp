#include "support/c_rig.hpp"
#include "support/secret_rig.hpp"

using namespace test;

namespace {

/// Both sides are in C, and the listener keeps its requests for the test to answer.
struct RequestsRig : CRig {
    uvrdma_listener_t* listen_for_requests() {
        uvrdma_listener_t* listener = listen_in_c();
        const auto keep = [](uvrdma_request_t* request, void* rig) { of(rig).requests.push_back(request); };
        REQUIRE(uvrdma_listener_on_request(listener, keep, this) == 0);
        return listener;
    }

    void start_connecting(const uvrdma_listener_t* listener, uvrdma_private_data_cb make_private_data = nullptr) {
        const auto done = [](uvrdma_endpoint_t* endpoint, int status, void* rig) {
            of(rig).client.text = bytes_from(uvrdma_attempt_private_data, of(rig).attempt);
            uvrdma_attempt_cancel(of(rig).attempt); // too late to matter
            Log::on_endpoint(endpoint, status, &of(rig).client);
        };
        REQUIRE(uvrdma_connect_ex(session, uvrdma_listener_address(listener), &c_client_options, make_private_data,
                                  done, this, &attempt) == 0);
    }

    uvrdma_request_t* next_request() {
        run_until([this] { return !requests.empty(); });
        uvrdma_request_t* request = requests.front();
        requests.pop_front();
        return request;
    }

    static RequestsRig& of(void* user) { return *static_cast<RequestsRig*>(user); }

    std::deque<uvrdma_request_t*> requests;
    uvrdma_attempt_t* attempt = nullptr;
    uvrdma_region_t* region = nullptr;
    Log client;
};

/// A second session on the rig's loop.
struct Tenant {
    explicit Tenant(uv_loop_t& loop) { REQUIRE(open_with_test_secret(&loop, &session) == 0); }
    Tenant(const Tenant&) = delete;
    ~Tenant() { uvrdma_session_destroy(session); }

    uvrdma_session_t* session = nullptr;
    uvrdma_listener_t* share = nullptr;
    Log log;
};

} // namespace

TEST_CASE_FIXTURE(RequestsRig, "C: a request is accepted with the listener's private data, or with its own") {
    c_server_options.private_data = "default";
    c_server_options.private_data_size = 7;
    c_client_options.private_data = "who";
    c_client_options.private_data_size = 3;
    const uvrdma_listener_t* listener = listen_for_requests();
    start_connecting(listener);
    uvrdma_request_t* request = next_request();
    CHECK(bytes_from(uvrdma_request_private_data, request) == "who");
    const std::string peer_address = uvrdma_request_peer_address(request);

    Log own;
    const std::string too_long(33, 'x');
    check_refused(uvrdma_request_accept(request, too_long.data(), 33, Log::on_endpoint, &own), "limit", UV_EMSGSIZE);
    Log* told = &log;
    std::string expected = "default";
    SUBCASE("the listener's") {
        CHECK(uvrdma_request_accept(request, nullptr, 0, nullptr, nullptr) == 0);
    }
    SUBCASE("none") {
        expected = "";
        CHECK(uvrdma_request_accept(request, "", 0, nullptr, nullptr) == 0);
    }
    SUBCASE("its own, with a callback") {
        told = &own;
        expected = "welcome";
        CHECK(uvrdma_request_accept(request, "welcome", 7, Log::on_endpoint, &own) == 0);
    }
    REQUIRE(next(client) == 0);
    REQUIRE(next(*told) == 0);
    CHECK(client.text == expected);
    CHECK(bytes_from(uvrdma_private_data, client.endpoint) == expected);
    CHECK(uvrdma_peer_address(told->endpoint) == peer_address);
    close_session();
    CHECK(log.statuses.size() + own.statuses.size() + client.statuses.size() == 0);
}

TEST_CASE_FIXTURE(RequestsRig, "C: a rejected client can tell so, and reads why") {
    start_connecting(listen_for_requests());
    CHECK(uvrdma_request_reject(next_request(), "busy", 4) == 0);
    CHECK(next(client) == UV_ECONNREFUSED);
    CHECK(client.errc == UVRDMA_ERRC_REJECTED);
    CHECK(client.endpoint == nullptr);
    CHECK(client.text == "busy");
}

TEST_CASE_FIXTURE(RequestsRig, "C: a connect is cancelled, and a request outlives its listener") {
    uvrdma_listener_t* listener = listen_for_requests();
    start_connecting(listener);
    uvrdma_request_t* request = next_request();
    uvrdma_attempt_cancel(attempt);
    CHECK(client.statuses.empty());
    CHECK(next(client) == UV_ECANCELED);
    CHECK(client.errc == UVRDMA_ERRC_NONE);

    uvrdma_listener_close(listener);
    CHECK(uvrdma_request_accept(request, nullptr, 0, Log::on_endpoint, &log) == 0);
    CHECK(next() < 0);
    CHECK(log.endpoint == nullptr);
}

TEST_CASE_FIXTURE(RequestsRig, "C: keys in the private data work both ways") {
    std::string memory = "0123456789";
    REQUIRE(uvrdma_expose(session, memory.data(), memory.size(), UVRDMA_ACCESS_READ, &region) == 0);
    start_connecting(listen_for_requests(), [](const uvrdma_key_source_t* source, void* data, size_t room, void* rig) {
        CHECK(room == 32);
        uvrdma_remote_key_t key{};
        CHECK(uvrdma_region_key_for_source(of(rig).region, source, &key) == 0);
        CHECK(uvrdma_remote_key_slice(&key, 0, 4, &key) == 0);
        CHECK(uvrdma_remote_key_to_bytes(&key, data) == 0);
        return UVRDMA_REMOTE_KEY_SIZE;
    });
    uvrdma_request_t* request = next_request();
    uvrdma_remote_key_t key{};
    std::array<char, UVRDMA_REMOTE_KEY_SIZE> bytes{};
    CHECK(uvrdma_region_key_for_request(region, request, &key) == 0);
    check_refused(uvrdma_remote_key_slice(&key, 7, 4, &key), "slice", UV_ERANGE);
    CHECK(uvrdma_remote_key_slice(&key, 6, 4, &key) == 0);
    uvrdma_remote_key_to_bytes(&key, bytes.data());
    CHECK(uvrdma_request_accept(request, bytes.data(), bytes.size(), nullptr, nullptr) == 0);
    REQUIRE(next(client) + next() == 0);

    const auto read_through_private_data = [&](uvrdma_endpoint_t* peer) {
        const std::string data = bytes_from(uvrdma_private_data, peer);
        CHECK(uvrdma_remote_key_from_bytes(data.data(), data.size(), &key) == 0);
        std::string target(key.size, '-');
        uvrdma_read(peer, &key, target.data(), target.size(), Log::on_done, &log);
        CHECK(next() == 0);
        return target;
    };
    CHECK(read_through_private_data(client.endpoint) == "6789");
    CHECK(read_through_private_data(log.endpoint) == "0123");
}

TEST_CASE_FIXTURE(RequestsRig, "C: what makes the private data can fail the connect") {
    const uvrdma_listener_t* listener = listen_for_requests();
    start_connecting(listener, [](const uvrdma_key_source_t*, void*, size_t, void*) -> int { return UV_EPERM; });
    CHECK(next(client) == UV_EPERM);
    CHECK(contains(client.cause, "make_private_data"));
    start_connecting(listener, [](const uvrdma_key_source_t*, void*, size_t, void*) { return 33; });
    CHECK(next(client) == UV_EMSGSIZE);
    CHECK(requests.empty());
}

TEST_CASE_FIXTURE(CRig, "C: a share takes its turn, and closes with the original") {
    uvrdma_listener_t* listener = listen_in_c();
    Tenant tenant(loop);
    REQUIRE(uvrdma_share(tenant.session, listener, nullptr, Log::on_endpoint, &tenant.log, &tenant.share) == 0);
    CHECK(std::string(uvrdma_listener_address(tenant.share)) == uvrdma_listener_address(listener));
    for (int count = 0; count < 2; ++count) CHECK_SUCCESS(dial(uvrdma_listener_address(listener)).error);
    CHECK(next() == 0);
    CHECK(next(tenant.log) == 0);
    CHECK(uvrdma_endpoint_session(tenant.log.endpoint) == tenant.session);

    CHECK(uvrdma_listener_on_close(tenant.share, Log::on_done, &tenant.log) == 0);
    uvrdma_listener_close(listener);
    CHECK(next(tenant.log) == 0);
    uvrdma_listener_close(tenant.share);
}

TEST_CASE_FIXTURE(RequestsRig, "C: a share for handed clients gets those, and no others") {
    const uvrdma_listener_t* listener = listen_for_requests();
    Tenant tenant(loop);
    auto options = sized<uvrdma_share_options_t>();
    options.handed_only = 1;
    REQUIRE(uvrdma_share(tenant.session, listener, &options, Log::on_endpoint, &tenant.log, &tenant.share) == 0);
    for (int count = 0; count < 2; ++count) {
        start_connecting(listener);
        uvrdma_request_accept(next_request(), nullptr, 0, nullptr, nullptr);
        CHECK(next(client) + next() == 0);
    }
    start_connecting(listener);
    uvrdma_request_t* request = next_request();
    check_refused(uvrdma_request_hand_to(request, listener), "needs a share");
    CHECK(uvrdma_request_hand_to(request, tenant.share) == 0);
    CHECK(next(client) + next(tenant.log) == 0);
    CHECK(log.statuses.empty());
}

TEST_CASE_FIXTURE(CRig, "C: a secret lets in only those who have it, and the log tells of the others" *
                            doctest::test_suite(connects_with_secret)) {
    drop_clients_secret();
    uvrdma_session_destroy(std::exchange(session, nullptr));
    check_refused(uvrdma_session_open_with_secret(&loop, nullptr, nullptr, 0, &session), "secret is NULL");
    check_refused(uvrdma_session_open_with_secret(&loop, nullptr, "", 0, &session), "16 to 4096 bytes");
    REQUIRE(uvrdma_session_open_with_secret(&loop, nullptr, the_secret.data(), the_secret.size(), &session) == 0);
    Log lines;
    uvrdma_session_on_log(
        session, [](const char* line, void* user) { Log::of(user).text += line; }, &lines);
    const std::string address = uvrdma_listener_address(listen_in_c());

    check_error(dial(address).error, std::errc::permission_denied);
    run_until([&] { return contains(lines.text, "secret"); });
    client_session = std::make_unique<Session>(&loop, SessionOptions{.secret = the_secret});
    CHECK_SUCCESS(dial(address).error);
    CHECK(next() == 0);
    CHECK((uvrdma_is_encrypted(log.endpoint) != 0) == setting().is_on_tcp());
    auto counters = sized<uvrdma_session_counters_t>();
    uvrdma_session_counters(session, &counters);
    CHECK(counters.connections_refused == 1);
}

TEST_CASE_FIXTURE(CRig, "C: a client without a secret gets in unless TEST_SECRET is set") {
    drop_clients_secret();
    const Error error = dial(uvrdma_listener_address(listen_in_c())).error;
    if (setting().secret) {
        check_error(error, std::errc::permission_denied);
    } else {
        CHECK_SUCCESS(error);
    }
}

TEST_CASE_FIXTURE(CRig, "C: an endpoint that keeps to TCP says why") {
    server_options.disable_shared_memory = true;
    uvrdma_connect(session, listen().address().c_str(), &c_client_options, Log::on_endpoint, &log);
    REQUIRE(next() == 0);
    CHECK_FALSE(uvrdma_shares_memory(log.endpoint));
    CHECK(contains(uvrdma_fallback_reason(log.endpoint), "memory is not shared") == setting().shares_memory);
}
