#include "devices/lab.hpp"
#include "support/process.hpp"
#include "support/traffic.hpp"

using namespace test;

TEST_CASE_FIXTURE(LabRig, "removing a device under load ends its endpoints, and the listener serves it again later") {
    const LabDevice& device = on_each_device();
    const LabDevice& other = &device == &roce ? iwarp : roce;
    std::string where = host;
    SUBCASE("listening on its address") {}
    SUBCASE("listening everywhere") {
        where = "";
    }
    const Listener listener = server_session->listen(
        where + ":0", [this](const Endpoint& peer) { accepted.emplace_back(peer); }, server_options);
    const std::string address = host + ":" + std::to_string(listener.port());
    host = other.host;
    const Pair bystander = connect();

    const Pair pair = connect(address);
    std::string memory = pattern(100);
    const Region region = server_session->expose(memory, Access::read);
    region.key(pair.server);
    TwoWayTraffic traffic(*this, pair);
    Child removal({"rdma", "link", "delete", device.name});
    traffic.await_failure(WatchfulRig::stated_time);
    MESSAGE(pair.client.closed.error());
    CHECK(await(removal, 10s) == 0);
    check_works(bystander);
    check_error(dial(address).error, std::errc::no_such_device);

    int turns = 0;
    run_within([&] { return ++turns == 0; }, 300ms);
    CHECK(turns < 30);

    shell("rdma link add " + device.name + " type " + device.type + " netdev " + device.interface);
    poll_until([&] { return contains(shell("rdma resource show cm_id link " + device.name), "LISTEN"); });
    const Pair again = connect(address);
    check_works(again);
    const Outcome read;
    again.client.read(region.key(again.server), read.read_completion());
    CHECK_SUCCESS(await(read));
    CHECK(read.data() == memory);
}
