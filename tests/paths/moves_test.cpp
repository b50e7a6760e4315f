// A client that knows only the management address ends up on an adapter.

#include "paths/hosts.hpp"

#include <set>

using namespace test;

TEST_CASE("a client moves to the adapter, with and without a secret, and its keys work") {
    const auto driver = in_own_process({"rxe", "siw"});
    if (!driver) return;
    const Hosts hosts(*driver);
    for (const bool has_secret : {false, true}) {
        for (const std::string mode : {"alone", "shares", "tenants"}) {
            INFO(mode, has_secret ? " with a secret" : "");
            ManagedRig rig({.secret = has_secret ? std::optional<std::string>("sixteen bytes...") : std::nullopt});
            const auto server = hosts.start_server(rig, {":7471", mode, has_secret ? "secret" : "open"});
            std::multiset<std::string> sessions;
            for (const std::string name : {"guest", mode == "tenants" ? "tenant" : "other"}) {
                rig.client_options.private_data = name;
                Side& client = rig.call();
                CHECK_MESSAGE(client.transport() == Transport::verbs, client.fallback_reason());
                CHECK(client.fallback_reason().empty());
                CHECK_FALSE(client.is_encrypted());
                CHECK(client.peer_address() == Hosts::managed_server);
                const std::string session = rig.check_key(client).session;
                sessions.insert(session);
                if (mode == "tenants") CHECK(session == (name == "tenant" ? "share" : "first"));
                // The server's application is asked once, and knows the client by one address throughout.
                const std::string output = server->output();
                CHECK_MESSAGE(contains(output, "request: " + client.local_address() + "\n"), output);
                const std::string served_as = session + " " + client.local_address() + " verbs ";
                CHECK_MESSAGE(contains(output, served_as + name), output);
            }
            CHECK(sessions.count("share") == (mode == "alone" ? 0 : 1));
            CHECK(rig.client_session->counters().fallbacks == 0);
            CHECK_MESSAGE(!contains(server->output(), "log:"), server->output());
        }
    }
}

TEST_CASE("a listener on all interfaces that is forced to verbs serves each link, in any namespace") {
    const auto driver = in_own_process({"rxe", "siw"});
    if (!driver) return;
    const Hosts hosts(*driver);
    ManagedRig rig;
    const auto server = hosts.start_server(rig, {":7471", "verbs"});
    CHECK(link_of(rig.call("10.11.0.2:7471")) == 1);
    CHECK(link_of(rig.call("10.12.0.2:7471")) == 2);
    rig.server_options.transport = Transport::verbs;
    const auto listen_here = [&] {
        rig.server_session->listen(
            ":7472", [](const Endpoint&) {}, rig.server_options);
    };
    listen_here();
    check_error(thrown_by(listen_here), std::errc::address_in_use);
}

TEST_CASE("a connection stays on TCP if it may hold keys, or if a side has chosen, and says why") {
    if (!in_own_process()) return;
    const Hosts hosts("siw");
    ManagedRig rig;
    const auto check_stays = [&](Side& client, const std::string& reason) {
        CHECK(client.transport() == Transport::software);
        CHECK_MESSAGE(contains(client.fallback_reason(), reason), client.fallback_reason());
        rig.check_key(client);
    };
    {
        const auto server = hosts.start_server(rig, {Hosts::managed_server});
        check_stays(rig.call(), "listens only on 10.10.0.2:7471");
    }
    {
        const auto server = hosts.start_server(rig, {":7471", "software"});
        check_stays(rig.call(), "the server is forced to one transport");
    }
    {
        const auto server = hosts.start_server(rig, {":7471", "keys"});
        Side& client = rig.call();
        check_stays(client, "the server's private data may hold keys");
        const std::string early_key = client.private_data();
        const Outcome read;
        client.read(RemoteKey::from_bytes(std::as_bytes(std::span(early_key))), read.read_completion());
        CHECK_SUCCESS(rig.await(read));
    }
    const auto server = hosts.start_server(rig);
    std::optional<Side> with_keys;
    const auto keep = [&](const Error& /*error*/, const Endpoint& made) { with_keys.emplace(made).collect(); };
    rig.client_session->connect(Hosts::managed_server, keep, {}, [](const KeySource& /*keys*/) { return "key"; });
    rig.run_until([&] { return with_keys.has_value(); });
    check_stays(with_keys.value(), "the private data may hold keys");
    rig.client_options.source_address = "10.10.0.1";
    check_stays(rig.call(), "no RDMA device has the address 10.10.0.1");
    rig.client_options = {.transport = Transport::software};
    CHECK(rig.call().transport() == Transport::software);
}

TEST_CASE("uvrdma info and ping say which adapter a connection gets, or why it gets none") {
    if (!in_own_process()) return;
    const Hosts hosts("siw");
    ManagedRig rig;
    const auto check_says = [&](std::vector<std::string> arguments, const std::string& words) {
        arguments.insert(arguments.begin(), built("sample_app/tool/uvrdma"));
        Child tool(arguments);
        CHECK(rig.await(tool) == 0);
        CHECK_MESSAGE(contains(tool.output(), words), tool.output());
    };
    check_says({"info", "10.10.0.2"}, "could not be asked: connect to 10.10.0.2:7471");
    const auto server = hosts.start_server(rig);
    const std::string device = rig.call().device();
    check_says({"info", "10.10.0.2"}, "gets verbs, because the server names an address that the device " + device);
    check_says({"ping", "--count=1", "10.10.0.2"}, "over verbs (" + device + ")");
    hosts.cut(1);
    hosts.cut(2);
    check_says({"info", "10.10.0.2"}, "10.11.0.2: it does not answer; 10.12.0.2: it does not answer");
    check_says({"ping", "--count=1", "10.10.0.2"}, "10.11.0.2: it does not answer; 10.12.0.2: it does not answer");
}

TEST_CASE("a server whose loop is busy does not lose its clients to TCP") {
    const auto driver = in_own_process({"rxe", "siw"});
    if (!driver) return;
    const Hosts hosts(*driver);
    ManagedRig rig;
    const auto server = hosts.start_server(rig, {":7471", "busy"});
    rig.client_options.timeout = 60s;
    Side& client = rig.call();
    CHECK_MESSAGE(client.transport() == Transport::verbs, client.fallback_reason());
    rig.check_key(client);
}

TEST_CASE("clients that stall in their moves do not keep another off the adapter") {
    if (!in_own_process()) return;
    const Hosts hosts("siw");
    ManagedRig rig;
    const auto server = hosts.start_server(rig);
    ManagedRig crowd;
    for (int count = 0; count < 64; ++count) {
        crowd.client_session->connect(Hosts::managed_server, [](const Error& /*error*/, const Endpoint& /*made*/) {});
    }
    // Once one of them has an endpoint, the rest hold the server's turns or wait for one. Their loop then stands still.
    crowd.run_until([&] { return crowd.client_session->counters().connections_open != 0; });
    Side& client = rig.call();
    CHECK_MESSAGE(client.transport() == Transport::verbs, client.fallback_reason());
    rig.check_key(client);
}
