#include "devices/lab.hpp"
#include "support/secret_rig.hpp"

#include <uvrdma/verbs.hpp>

using namespace test;

TEST_CASE_FIXTURE(LabRig, "automatic uses verbs where a device serves the address") {
    const LabDevice& device = on_each_device();
    server_options.transport = client_options.transport = Transport::automatic;
    const Pair pair = connect();
    for (const Side* side : {&pair.client, &pair.server}) {
        CHECK(side->transport() == Transport::verbs);
        CHECK(side->device() == device.name);
        CHECK(side->fallback_reason().empty());
    }
    check_works(pair);
}

TEST_CASE_FIXTURE(LabRig, "connect falls back to software when verbs finds no listener, and says why") {
    host = roce.host;
    server_options.transport = Transport::software;
    client_options.transport = Transport::automatic;
    const Listener listener = listen();
    const Pair pair = connect(listener);
    CHECK(pair.client.transport() == Transport::software);
    CHECK(contains(pair.client.fallback_reason(), "nobody listens"));
    check_works(pair);

    listener.close();
    check_error(dial(listener.address()).error, std::errc::connection_refused, {"verbs: ", "software: "});
}

TEST_CASE_FIXTURE(LabRig, "after a fallback, the private data is made again, with a key for the new transport") {
    host = roce.host;
    server_options.transport = Transport::software;
    client_options.transport = Transport::automatic;
    const std::string memory = "exposed";
    const Region region = client_session->expose(memory, Access::read);
    std::vector<RemoteKey> keys;
    const auto make_private_data = [&](const KeySource& source) {
        keys.push_back(region.key(source));
        return std::to_string(keys.size());
    };
    const auto done = [](const Error& error, const Endpoint&) { CHECK_SUCCESS(error); };
    client_session->connect(listen().address(), done, client_options, make_private_data);
    run_until([&] { return !accepted.empty(); });
    REQUIRE(keys.size() == 2);
    CHECK(keys[0] != keys[1]);
    CHECK(accepted.front().private_data() == "2");
    const Outcome read;
    accepted.front().read(keys[1], read.read_completion());
    CHECK_SUCCESS(await(read));
    CHECK(read.data() == memory);
}

TEST_CASE_FIXTURE(LabRig, "connect does not fall back after the application's rejection") {
    on_each_device();
    server_options.transport = client_options.transport = Transport::automatic;
    const Listener listener = listen();
    int requests = 0;
    listener.on_request([&](const Request& request) {
        ++requests;
        request.reject();
    });
    check_error(dial(listener.address()).error, Errc::rejected);
    CHECK(requests == 1);
}

TEST_CASE("with a secret, connect still falls back when verbs finds no listener") {
    LabRig rig({.secret = the_secret});
    rig.host = roce.host;
    rig.server_options.transport = Transport::software;
    rig.client_options.transport = Transport::automatic;
    const Pair pair = rig.connect();
    CHECK(contains(pair.client.fallback_reason(), "nobody listens"));
    CHECK(rig.client_session->counters().fallbacks == 1);
    rig.check_works(pair);
}

TEST_CASE("with a secret, a side that asks for software gets encryption, or refuses an iWARP adapter") {
    LabRig rig({.secret = the_secret});
    rig.host = iwarp.host;
    SUBCASE("the client") {
        rig.client_options.transport = Transport::software;
        check_error(rig.dial(rig.listen().address()).error, std::errc::protocol_not_supported, {"cannot be encrypted"});
    }
    SUBCASE("the listener") {
        rig.server_options.transport = Transport::software;
        const Listener listener = rig.listen();
        check_error(rig.dial(listener.address()).error, Errc::rejected, {"cannot be encrypted"});
        rig.client_options.transport = Transport::automatic;
        const Pair pair = rig.connect(listener);
        CHECK(pair.server.is_encrypted());
        CHECK(contains(pair.client.fallback_reason(), "cannot be encrypted"));
        rig.check_works(pair);
    }
}

TEST_CASE("with a secret, a host that has no adapter and is free to choose talks to an iWARP adapter") {
    LabRig rig({.secret = the_secret});
    rig.host = iwarp.host;
    const auto peer_without_adapter = [](const char* side, const std::string& address) {
        const std::string hide_devices = "mount -t tmpfs none /dev/infiniband && exec \"$@\"";
        return std::vector<std::string>{"unshare",           "--mount", "sh",    "-c",
                                        hide_devices,        "sh",      "env",   "TEST_SECRET=" + the_secret,
                                        built("tests/peer"), side,      address, "echo"};
    };
    std::optional<Child> peer;
    SUBCASE("as the client") {
        peer.emplace(peer_without_adapter("call", rig.listen().address()));
        rig.run_until([&] { return !rig.accepted.empty(); });
    }
    SUBCASE("as the listener") {
        peer.emplace(peer_without_adapter("serve", iwarp.host + ":0"));
        const Dialled dialled = rig.dial(rig.await_line(*peer, "listening on "));
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        rig.accepted.emplace_back(dialled.endpoint);
    }
    Side& side = rig.accepted.front();
    CHECK(side.device() == iwarp.name);
    CHECK_FALSE(side.is_encrypted());
    side.collect();
    side.send(pattern(MiB));
    rig.await_messages(side, 1);
    CHECK((side.messages.front() == pattern(MiB)));
}

TEST_CASE("connect does not fall back after it was denied") {
    LabRig rig({.secret = the_secret});
    rig.on_each_device();
    rig.choose_freely();
    const Listener listener = rig.listen();
    CHECK(rig.connect(listener).client.transport() == Transport::verbs);
    CHECK(rig.client_session->counters().fallbacks == 0);
    for (const std::optional<std::string>& secret : {std::optional(another_secret), std::optional<std::string>()}) {
        rig.client_session = std::make_unique<Session>(&rig.loop, SessionOptions{.secret = secret});
        check_error(rig.dial(listener.address()).error, std::errc::permission_denied);
    }
    CHECK(rig.server_session->counters().connections_refused == 2);
}

TEST_CASE_FIXTURE(LabRig, "one wildcard listener serves two devices and software at once, and restarts on its port") {
    server_options.transport = Transport::automatic;
    std::string port = ":0";
    for (int start = 0; start < 2; ++start) {
        const Listener listener = server_session->listen(
            port, [this](const Endpoint& peer) { accepted.emplace_back(peer); }, server_options);
        port = listener.address();
        std::vector<Pair> pairs;
        for (const Transport transport : {Transport::verbs, Transport::software}) {
            client_options.transport = transport;
            for (const std::string& address : {roce.host, iwarp.host, std::string("[fd00:1::1]")}) {
                pairs.push_back(connect(address + port));
            }
        }
        pairs.push_back(connect("127.0.0.1" + port));
        CHECK(pairs[0].server.device() == roce.name);
        CHECK(pairs[1].server.device() == iwarp.name);
        CHECK(pairs[3].server.transport() == Transport::software);

        std::string memory = pattern(100 * KiB);
        const Region region = server_session->expose(memory, Access::read);
        for (const Pair& pair : pairs) {
            check_works(pair);
            const Outcome read;
            pair.client.read(region.key(pair.server), read.read_completion());
            CHECK_SUCCESS(await(read));
            CHECK((read.data() == memory));
            pair.server.close();
            CHECK_SUCCESS(await(pair.server.closed));
        }
        listener.close();
    }
}

TEST_CASE_FIXTURE(LabRig, "the traffic class and ACK timeout reach the queue pair") {
    host = roce.host;
    client_options.traffic_class = 104;
    client_options.ack_timeout = 1s;
    const Pair pair = connect();
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    REQUIRE(ibv_query_qp(verbs::objects(pair.client).qp, &attributes, IBV_QP_AV | IBV_QP_TIMEOUT, &creation) == 0);
    CHECK(attributes.ah_attr.grh.traffic_class == 104);
    CHECK(attributes.timeout == 18); // 4.096 us * 2^18 = 1.07 s
}

TEST_CASE_FIXTURE(LabRig, "on RoCE a listener's traffic class marks its own packets, and else the client's does") {
    host = roce.host;
    client_options.traffic_class = 32;
    int expected = 32;
    SUBCASE("with none of its own") {}
    SUBCASE("with one") {
        server_options.traffic_class = 104;
        expected = 104;
    }
    const Pair pair = connect();
    check_works(pair);
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    REQUIRE(ibv_query_qp(verbs::objects(pair.server).qp, &attributes, IBV_QP_AV, &creation) == 0);
    CHECK(attributes.ah_attr.grh.traffic_class == expected);
    const Outcome flushed; // a read, for which the depths must be right
    pair.server.flush(flushed.completion());
    CHECK_SUCCESS(await(flushed));
}
