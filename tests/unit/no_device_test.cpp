// 127.0.0.2 is served by no RDMA device, whether or not this machine has one.

#include "support/environment.hpp"
#include "support/rig.hpp"

using namespace test;

TEST_CASE_FIXTURE(Rig, "verbs forced where there is no device is an error that names the address and the cause") {
    const Listener listener = server_session->listen(
        ":0", [](const Endpoint&) {}, server_options);
    const std::string address = "127.0.0.2:" + std::to_string(listener.port());
    std::optional<ScopedVariable> variable;
    SUBCASE("by option") {
        client_options.transport = Transport::verbs;
    }
    SUBCASE("by environment") {
        client_options.transport = Transport::automatic;
        variable.emplace("UVRDMA_TRANSPORT", " Verbs ");
    }
    check_error(dial(address).error, std::errc::no_such_device, {address, "RDMA device"});
    check_error(thrown_by([&] {
                    client_session->listen(
                        "203.0.113.9:7471", [](const Endpoint&) {}, client_options);
                }),
                std::errc::no_such_device, {"203.0.113.9:7471", "RDMA device"});
}

TEST_CASE_FIXTURE(Rig, "automatic uses software where there is no device, and says why") {
    const ScopedVariable variable("UVRDMA_TRANSPORT", "");
    server_options.transport = client_options.transport = Transport::automatic;
    const Pair pair = connect();
    CHECK(pair.client.transport() == Transport::software);
    CHECK(pair.client.device().empty());
    CHECK(contains(pair.client.fallback_reason(), "RDMA device"));
    check_works(pair);
}

TEST_CASE_FIXTURE(Rig, "an option wins over UVRDMA_TRANSPORT, and a misspelt one is an error") {
    const ScopedVariable variable("UVRDMA_TRANSPORT", "tcp");
    const Listener listener = listen();
    check_works(connect(listener));
    client_options.transport = Transport::automatic;
    check_error(dial(listener.address()).error, std::errc::invalid_argument, {"UVRDMA_TRANSPORT", "tcp", "software"});
}
