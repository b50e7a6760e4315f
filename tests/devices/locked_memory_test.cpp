#include "devices/lab.hpp"
#include "support/own_process.hpp"
#include "support/process.hpp"
#include "support/traffic.hpp"

#include <sys/resource.h>

#include <algorithm>

using namespace test;

namespace {

Child start_as_ordinary_user(std::size_t limit, const std::vector<std::string>& arguments) {
    std::vector<std::string> command = as_ordinary_user(limit);
    for (std::string& word : on_transport(Transport::verbs, "tests/peer", arguments)) {
        command.push_back(std::move(word));
    }
    return Child(command);
}

} // namespace

TEST_CASE_FIXTURE(LabRig, "with 8 MiB of locked memory, a server holds 100 busy connections and echoes 64 MiB") {
    on_each_device();
    Child server = start_as_ordinary_user(8 * MiB, {"serve", host + ":0", "echo"});
    const std::string address = await_line(server, "listening on ");
    std::vector<std::size_t> echoes(100);
    const auto size_of = [](std::size_t round) { return round % 3 == 0 ? 300 * KiB : 1000 * round; };
    for (std::size_t& count : echoes) {
        const Dialled dialled = dial(address);
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        const Endpoint client = connected.emplace_back(dialled.endpoint);
        client.recv([&, client](Buffer echo) {
            CHECK((echo.size() == size_of(count) && is_pattern(echo, count)));
            if (++count < 6) client.send(pattern(size_of(count), count));
        });
    }
    for (const Side& client : connected) client.send(pattern(size_of(0), 0));
    const auto is_open = [](const Side& client) { return client.is_open(); };
    run_until([&] { return echoes == std::vector<std::size_t>(100, 6) || !std::ranges::all_of(connected, is_open); },
              300s);
    REQUIRE_MESSAGE(std::ranges::all_of(connected, is_open), server.output());

    connected[0].collect();
    connected[0].send(pattern(64 * MiB));
    await_messages(connected[0], 1);
    CHECK((connected[0].messages[0] == pattern(64 * MiB)));
    CHECK_MESSAGE(!contains(server.output(), "log:"), server.output());
}

TEST_CASE_FIXTURE(LabRig,
                  "with 64 KiB of locked memory, a few connections work and the next names the limit to raise") {
    on_each_device();
    Child server = start_as_ordinary_user(64 * KiB, {"serve", host + ":0", "echo"});
    const std::string address = await_line(server, "listening on ");
    const Dialled first = dial(address);
    REQUIRE_MESSAGE(!first.error, first.error);
    Error refusal;
    for (int count = 0; count < 16 && !refusal; ++count) refusal = dial(address).error;
    check_error(refusal, Errc::rejected, {"locked-memory limit is 64 KiB", "LimitMEMLOCK"});

    Side client(first.endpoint);
    client.collect();
    client.send(pattern(MiB));
    await_messages(client, 1);
    CHECK((client.messages[0] == pattern(MiB)));
}

TEST_CASE_FIXTURE(LabRig, "a region or a connection that does not fit the locked-memory limit names the limit") {
    on_each_device();
    std::size_t limit = 64 * KiB;
    SUBCASE("a region of 1 MiB") {}
    SUBCASE("no locked memory at all") {
        limit = 0;
    }
    Child client = start_as_ordinary_user(limit, {"call", listen().address(), "flood"});
    const std::string cause = await_line(client, "ended ");
    CHECK_MESSAGE((contains(cause, "locked-memory limit is ") && contains(cause, "LimitMEMLOCK")), cause);
}

TEST_CASE("a region that does not fit names the limit at which all regions do") {
    if (!in_own_process({""}, as_ordinary_user(64 * MiB))) return;
    const auto set_limit = [](std::size_t bytes) {
        const rlimit limit{bytes, 64 * MiB};
        REQUIRE(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    };
    set_limit(8 * MiB);
    LabRig rig;
    rig.host = roce.host;
    const Pair pair = rig.connect();
    Region ended = rig.client_session->expose(std::span(rig.host), Access::read);
    ended = {};
    const std::vector<std::string> shards(20, std::string(MiB, '.'));
    std::vector<Region> regions;
    regions.reserve(shards.size());
    for (const std::string& shard : shards) regions.push_back(rig.client_session->expose(shard, Access::read));
    const auto make_keys = [&] {
        for (const Region& region : regions) region.key(pair.client);
    };
    check_error(thrown_by(make_keys), Errc::locked_memory, {"is 8 MiB", "21 MiB needed", "has exposed 20 MiB"});
    set_limit(21 * MiB);
    CHECK_SUCCESS(thrown_by(make_keys));
}

TEST_CASE("the staging and receives of busy connections give way to regions") {
    const auto variant = in_own_process({"rxe", "siw"}, as_ordinary_user(8 * MiB));
    if (!variant) return;
    LabRig rig;
    rig.host = device_of_type(*variant).host;
    const Pair pair = rig.connect();
    std::string target(MiB, '.');
    const Region region = rig.server_session->expose(target, Access::read_write);
    const RemoteKey key = region.key(pair.server);
    const std::size_t left = 8 * MiB - status_of("VmPin") * KiB;
    pair.server.recv([](Buffer) {});
    const Traffic traffic(pair.client, key);
    rig.run_until([&] { return traffic.succeeded() > 20; });
    CHECK(8 * MiB - status_of("VmPin") * KiB < left - 512 * KiB);

    // They never hold more than a quarter, and go back as the regions come nearer.
    std::deque<std::string> shards;
    std::deque<Region> regions;
    for (std::size_t room = left; room > 128 * KiB; room -= shards.back().size() + 8 * KiB) {
        regions.push_back(rig.client_session->expose(shards.emplace_back(room / 2 - 16 * KiB, '.'), Access::read));
        const auto fits = [&] { return !thrown_by([&] { regions.back().key(pair.client); }); };
        if (room == left) CHECK(fits());
        rig.poll_until(fits);
    }
    const std::size_t before = traffic.succeeded();
    rig.run_until([&] { return traffic.succeeded() > before; });
}
