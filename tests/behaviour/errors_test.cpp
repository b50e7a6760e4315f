#include "support/rig.hpp"

using namespace test;

namespace {

void ignore(const Endpoint& /*peer*/) {}

} // namespace

TEST_CASE_FIXTURE(Rig, "nobody listening is an error that names the address") {
    const Listener gone = listen();
    gone.close();
    const Dialled dialled = dial(gone.address());
    check_error(dialled.error, std::errc::connection_refused, {gone.address(), "nobody listens"});
    CHECK(dialled.error != Errc::rejected);
    CHECK(!dialled.endpoint.is_open());
}

TEST_CASE_FIXTURE(Rig, "a rejection carries the listener's data") {
    std::string reason;
    SUBCASE("some") {
        reason = "wrong token";
    }
    SUBCASE("none") {}
    const Listener listener = listen();
    listener.on_request([&](const Request& request) { request.reject(reason); });
    const Dialled dialled = dial(listener.address());
    check_error(dialled.error, Errc::rejected, {listener.address(), "rejected", reason});
    CHECK(dialled.error == std::errc::connection_refused);
    CHECK(dialled.endpoint.private_data() == reason);
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(Rig, "an Error that escapes the request callback rejects that client, and is logged") {
    std::string log;
    server_session->on_log([&](std::string_view line) { log += line; });
    const Listener listener = listen();
    listener.on_request([](const Request&) { throw Error(std::errc::io_error, "secret"); });
    const Error error = dial(listener.address()).error;
    check_error(error, Errc::rejected);
    CHECK(!contains(error.message(), "secret"));
    CHECK(contains(log, "secret"));
}

TEST_CASE_FIXTURE(Rig, "a port in use is an error that names the address") {
    const Listener first = listen();
    check_error(thrown_by([&] { client_session->listen(first.address(), ignore, server_options); }),
                std::errc::address_in_use, {first.address(), "in use"});
    const std::string wildcard = ":" + std::to_string(first.port());
    check_error(thrown_by([&] { client_session->listen(wildcard, ignore, server_options); }),
                std::errc::address_in_use);
    check_works(connect(first));

    const Listener everywhere = server_session->listen(":0", ignore, server_options);
    check_error(thrown_by([&] { client_session->listen(host + everywhere.address(), ignore, server_options); }),
                std::errc::address_in_use);
}

TEST_CASE_FIXTURE(Rig, "a bad address is an error that names it and the fault") {
    for (const auto& entry : std::initializer_list<std::pair<std::string, std::string>>{
             {"127.0.0.1", "port is missing"}, {"127.0.0.1:99999", "0 to 65535"}, {"::1:7471", "brackets"}}) {
        check_error(dial(entry.first).error, std::errc::invalid_argument, {entry.first, entry.second});
        check_error(thrown_by([&] { server_session->listen(entry.first, ignore, server_options); }),
                    std::errc::invalid_argument, {entry.first, entry.second});
    }
    check_error(dial(":7471").error, std::errc::invalid_argument, {":7471", "host is missing"});
    check_error(dial(setting().host + ":0").error, std::errc::invalid_argument, {"port 0"});
}

TEST_CASE_FIXTURE(Rig, "listening on another machine's address is an error that names it") {
    const Error error = thrown_by([&] { server_session->listen("203.0.113.9:7471", ignore, server_options); });
    check_error(error,
                setting().server == Transport::verbs ? std::errc::no_such_device : std::errc::address_not_available,
                {"203.0.113.9:7471"});
}

TEST_CASE_FIXTURE(Rig, "an unknown host is an error that names it") {
    // No label may be this long, so the resolver asks nobody.
    const std::string name = std::string(64, 'x') + ".invalid";
    check_error(dial(name + ":7471").error, Errc::unknown_host, {name + ":7471", "unknown host"});
    check_error(thrown_by([&] { server_session->listen(name + ":7471", ignore, server_options); }), Errc::unknown_host,
                {name});
}

TEST_CASE_FIXTURE(Rig, "a listener that does not answer is a timeout that names the address") {
    const Listener listener = listen();
    listener.on_request([](const Request&) {});
    client_options.timeout = 200ms;
    check_error(dial(listener.address()).error, std::errc::timed_out, {listener.address(), "timed out after 200 ms"});
}

TEST_CASE_FIXTURE(Rig, "a request that is not answered in time is rejected") {
    server_options.timeout = 500ms;
    const Listener listener = listen();
    listener.on_request([](const Request&) {});
    check_error(dial(listener.address()).error, Errc::rejected, {"within 500 ms"});
}

TEST_CASE_FIXTURE(Rig, "a peer of the other protocol is refused with a message that says so") {
    drop_secret();
    std::string spoken = "framed";
    SUBCASE("plain client") {
        client_options.protocol = Protocol::plain;
    }
    SUBCASE("plain listener") {
        server_options.protocol = Protocol::plain;
        spoken = "plain";
    }
    check_error(dial(listen().address()).error, std::errc::protocol_not_supported, {"speaks the " + spoken});
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(Rig, "a bad option is an error that names it") {
    const auto check_refused = [&](const Options& options, const std::string& name, std::errc cause) {
        client_options = options;
        check_error(dial("127.0.0.1:7471").error, cause, {name});
        check_error(thrown_by([&] { server_session->listen("127.0.0.1:0", ignore, options); }), cause, {name});
    };
    check_refused({.timeout = 0ms}, "timeout", std::errc::invalid_argument);
    check_refused({.private_data = pattern(33)}, "private data", std::errc::message_size);
    check_refused({.max_queued_bytes = 0}, "max_queued_bytes", std::errc::invalid_argument);
    check_refused({.source_address = "nonsense"}, "source_address", std::errc::invalid_argument);
    check_refused({.receive_count = 0}, "receive_count", std::errc::invalid_argument);
    check_error(thrown_by([&] { const Session session(&loop, {.keep_alive_timeout = 1s}); }),
                std::errc::invalid_argument, {"keep_alive_timeout"});
    check_error(thrown_by([] { const Session session(nullptr); }), std::errc::invalid_argument);
}

TEST_CASE_FIXTURE(Rig, "an operation that fails with no callback closes the endpoint with that error") {
    server_options.max_message_size = 100;
    const auto [server, client] = connect();
    server.collect();
    client.send("before");
    client.send(pattern(101));
    check_error(await(client.closed), std::errc::message_size, {"101 bytes", "max_message_size"});
    // The peer gets what came before, and does not take the gap for a clean end.
    CHECK(await(server.closed));
    CHECK(server.messages == std::vector<std::string>{"before"});
}

TEST_CASE("empty handles throw, but may be closed") {
    Endpoint().close();
    Endpoint().abort();
    Listener().close();
    Attempt().cancel();
    CHECK(!Endpoint().is_open());
    check_error(thrown_by([] { Endpoint().send("x"); }), Errc::closed, {"Endpoint"});
    check_error(thrown_by([] { Listener().port(); }), Errc::closed, {"Listener"});
    const Region empty;
    check_error(thrown_by([&] { empty.key(Endpoint()); }), Errc::closed, {"Region"});
}
