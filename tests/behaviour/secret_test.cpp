// Secrets, as their users meet them. tests/strangers has the peers that try to get round one.

#include "support/secret_rig.hpp"

using namespace test;

TEST_CASE_FIXTURE(Rig, "a client without a secret gets in unless TEST_SECRET is set") {
    drop_clients_secret();
    const Error error = dial(listen().address()).error;
    if (setting().secret) {
        check_error(error, std::errc::permission_denied);
    } else {
        CHECK_SUCCESS(error);
    }
}

TEST_CASE_FIXTURE(SecretRig, "a secret encrypts TCP, so a side that is forced to software refuses an iWARP adapter") {
    if (!setting().is_mixed()) {
        const Pair pair = connect();
        check_encryption(pair.client);
        check_encryption(pair.server);
        return;
    }
    const Listener listener = listen();
    listener.on_request([](const Request&) { FAIL_CHECK("the application was asked"); });
    const Error error = dial(listener.address()).error;
    if (setting().client == Transport::software) {
        check_error(error, std::errc::protocol_not_supported, {"cannot be encrypted"});
    } else {
        check_error(error, Errc::rejected, {"cannot be encrypted"});
    }
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(SecretRig, "a wrong or missing secret is denied and logged, and no application hears of it") {
    std::string cause = "the client's secret is not the listener's";
    SUBCASE("another secret") {
        give_secrets(the_secret, another_secret);
    }
    SUBCASE("a secret that is only longer") {
        give_secrets(the_secret, the_secret + "\n");
    }
    SUBCASE("the client has none") {
        give_secrets(the_secret, std::nullopt);
        cause = "the listener needs a secret";
        SUBCASE("framed") {}
        SUBCASE("plain") {
            client_options.protocol = Protocol::plain;
        }
    }
    SUBCASE("the listener has none") {
        give_secrets(std::nullopt, the_secret);
        cause = "the listener has none";
    }
    const Listener listener = listen();
    listener.on_request([](const Request&) { FAIL("the application was asked"); });
    check_error(dial(listener.address()).error, std::errc::permission_denied, {cause});
    run_until([&] { return !log.empty(); });
    CHECK(log.size() == 1);
    CHECK_MESSAGE((contains(log[0], cause) && contains(log[0], "client " + host)), log[0]);
    CHECK(server_session->counters().connections_refused == 1);
    CHECK(client_session->counters().connections_failed == 1);
}

TEST_SUITE_BEGIN(connects_with_secret);

TEST_CASE_FIXTURE(SecretRig, "two sides with the same secret talk, and keep all of their private data") {
    client_options.private_data = pattern(32, 1);
    SUBCASE("32 bytes") {}
    SUBCASE("none") {
        client_options.private_data.clear();
    }
    SUBCASE("the longest secret") {
        give_secrets(pattern(4096), pattern(4096));
    }
    const Listener listener = listen();
    std::vector<std::string> asked;
    listener.on_request([&](const Request& request) {
        asked.push_back(request.private_data());
        request.accept(pattern(32, 2));
    });
    const Pair pair = connect(listener);
    CHECK(asked == std::vector{client_options.private_data});
    CHECK(pair.server.private_data() == client_options.private_data);
    CHECK(pair.client.private_data() == pattern(32, 2));
    check_works(pair);
    CHECK(log.empty());
    CHECK(server_session->counters().connections_refused == 0);

    listener.on_request([](const Request& request) { request.reject("not today"); });
    const Dialled rejected = dial(listener.address());
    check_error(rejected.error, Errc::rejected);
    CHECK(rejected.endpoint.private_data() == "not today");
}

TEST_CASE_FIXTURE(SecretRig, "with a secret, the private data can still hold keys") {
    std::string memory = "the client's";
    const Region region = client_session->expose(memory, Access::read);
    const auto make_private_data = [&](const KeySource& source) {
        const auto bytes = region.key(source).to_bytes();
        return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    };
    client_session->connect(
        listen().address(), [](const Error&, const Endpoint&) {}, client_options, make_private_data);
    run_until([&] { return !accepted.empty(); });
    const Outcome read;
    accepted[0].read(RemoteKey::from_bytes(bytes_of(accepted[0].private_data())), read.read_completion());
    CHECK_SUCCESS(await(read));
    CHECK(read.data() == memory);
}

TEST_CASE_FIXTURE(SecretRig, "a session with a secret can connect to itself") {
    const Outcome connected_to_itself;
    server_session->connect(
        listen().address(),
        [done = connected_to_itself.completion()](const Error& error, const Endpoint&) mutable { done(error); },
        client_options);
    CHECK_SUCCESS(await(connected_to_itself));
}

TEST_CASE_FIXTURE(SecretRig, "a connect with a secret can be cancelled at any step") {
    const Listener listener = listen();
    for (int turns = 0; turns < 12; ++turns) {
        std::optional<Error> result;
        const Attempt attempt = client_session->connect(
            listener.address(), [&](const Error& error, const Endpoint&) { result = error; }, client_options);
        for (int turn = 0; turn < turns; ++turn) uv_run(&loop, UV_RUN_NOWAIT);
        attempt.cancel();
        run_until([&] { return result.has_value(); });
        CHECK((!*result || *result == std::errc::operation_canceled));
    }
    CHECK_SUCCESS(dial(listener.address()).error);
}

TEST_SUITE_END();

TEST_CASE_FIXTURE(SecretRig, "what cannot be covered by a secret is refused") {
    for (const std::size_t size : {0U, 15U, 4097U}) {
        const auto make = [&] { const Session session(&loop, {.secret = std::string(size, 'x')}); };
        check_error(thrown_by(make), std::errc::invalid_argument, {"from 16 to 4096 bytes"});
    }
    check_error(thrown_by([&] { server_session->join("239.1.2.3:7471"); }), std::errc::invalid_argument, {"secret"});

    const Listener listener = listen();
    for (const std::optional<std::string>& secret : {std::optional(another_secret), std::optional<std::string>()}) {
        Session other(&loop, {.secret = secret});
        const auto share = [&] { other.share(listener, [](const Endpoint&) {}); };
        check_error(thrown_by(share), std::errc::invalid_argument, {"same secret"});
    }

    server_options.protocol = client_options.protocol = Protocol::plain;
    check_error(thrown_by([&] { listen(); }), std::errc::invalid_argument, {"plain"});
    check_error(dial(listener.address()).error, std::errc::invalid_argument, {"plain"});
}
