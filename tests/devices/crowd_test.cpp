// Many connections under the usual limit on locked memory, and what each of them takes.

#include "devices/lab.hpp"
#include "support/crowd.hpp"
#include "support/own_process.hpp"
#include "support/process.hpp"

#include <algorithm>

using namespace test;

namespace {

struct CrowdRig : LabRig {
    // An emulated device is slow to answer the probes of so many connections.
    CrowdRig() : LabRig({.keep_alive_timeout = 10min}) {
        client_options.timeout = 60s;
        allow_most_descriptors();
    }

    /// `command` is the start of the server's.
    void start_server(std::vector<std::string> command) {
        for (std::string& word : on_transport(Transport::verbs, "tests/peer", {"serve", host + ":0", "echo"})) {
            command.push_back(std::move(word));
        }
        server.emplace(command);
        address = await_line(*server, "listening on ");
    }

    /// All clients do so at the same time.
    void check_all_echo(std::size_t (*size_of)(std::size_t client, std::size_t round), std::size_t rounds) {
        std::size_t verified = 0;
        for (std::size_t number = 0; number < connected.size(); ++number) {
            const Side& client = connected[number];
            client.recv([=, &client, &verified, round = std::size_t{0}](Buffer echo) mutable {
                CHECK((echo.size() == size_of(number, round) && is_pattern(echo, number + round)));
                ++verified;
                ++round;
                if (round < rounds) client.send(pattern(size_of(number, round), number + round));
            });
            client.send(pattern(size_of(number, 0), number));
        }
        const auto are_all_open = [&] { return client_session->counters().connections_open == connected.size(); };
        run_until([&] { return verified == rounds * connected.size() || !are_all_open(); }, 600s);
        REQUIRE_MESSAGE(are_all_open(), server->output());
    }

    std::string ask(Side& client, std::string message) {
        client.collect();
        client.messages.clear();
        client.send(std::move(message));
        run_until([&] { return !client.messages.empty() || !client.is_open(); }, 600s);
        REQUIRE_MESSAGE(client.is_open(), server->output());
        return std::move(client.messages.front());
    }

    void check_region_works(Side& client) {
        const RemoteKey key = RemoteKey::from_bytes(bytes_of(ask(client, "key?")));
        REQUIRE(key.size() == MiB);
        const Outcome read;
        client.write(key, pattern(MiB));
        client.read(key, read.read_completion());
        CHECK_SUCCESS(await(read));
        CHECK((read.data() == pattern(MiB)));
    }

    std::optional<Child> server;
    std::string address;
};

/// Each client has messages of one frame and of several, and some have one that is offered.
std::size_t mixed_size(std::size_t client, std::size_t round) {
    if (round == 0) return 1 + client % 700;
    return round == 1 && client % 25 == 0 ? 200 * KiB : 900 + client * 7 % 4000;
}

} // namespace

TEST_CASE_FIXTURE(CrowdRig, "with 8 MiB of locked memory, a server holds a crowd, and has room for a region") {
    std::vector<std::string> command = as_ordinary_user(8 * MiB);
    std::size_t count = 0;
    host = roce.host;
    SUBCASE("rxe") {
        count = 1000;
    }
    SUBCASE("the mlx5 profile") {
        count = 300;
        command.insert(command.end(), {"env", "TEST_ADAPTER=mlx5", "LD_PRELOAD=" + built("tests/adapter_shim.so")});
    }
    SUBCASE("rxe, with a secret") {
        count = 200;
        command.insert(command.end(), {"env", "TEST_SECRET=sixteen bytes..."});
        client_session =
            std::make_unique<Session>(&loop, SessionOptions{.keep_alive_timeout = 10min, .secret = "sixteen bytes..."});
    }
    SUBCASE("siw") {
        count = 400;
        host = iwarp.host;
    }
    start_server(command);
    connect_many(*this, address, count);
    MESSAGE("the server has locked ", status_of("VmPin", server->id()), " KiB for ", count, " idle connections");
    check_all_echo(mixed_size, 3);
    check_region_works(connected.back());
    CHECK((ask(connected.back(), pattern(64 * MiB)) == pattern(64 * MiB)));
    CHECK_MESSAGE(!contains(server->output(), "log:"), server->output());

    // What is locked follows the connections that are left, wherever they were in the crowd.
    for (std::size_t number = 0; number < count; ++number) {
        if (number % 50 != 49) connected[number].close();
    }
    poll_until([&] { return status_of("VmPin", server->id()) < 1024 + 8 + count / 50 * 28; }, 300s);
}

TEST_CASE_FIXTURE(CrowdRig, "with no limit on locked memory, 1,000 idle connections take at most 48 KiB each on rxe") {
    host = roce.host;
    start_server({});
    const std::size_t at_first = status_of("VmRSS", server->id());
    connect_many(*this, address, 1000);
    check_all_echo([](std::size_t, std::size_t) { return std::size_t{100}; }, 1);
    const std::size_t each = (status_of("VmRSS", server->id()) - at_first) * KiB / 1000;
    MESSAGE("resident memory for each connection: ", each, " bytes");
    CHECK(each <= 48 * KiB);
}

TEST_CASE("the first connections of a process get full queues, also after a crowd has left, and in a forked child") {
    if (!in_own_process({""}, as_ordinary_user(8 * MiB))) return;
    LabRig rig;
    rig.host = roce.host;
    constexpr std::size_t locked_with_full_queues = 28 * KiB;
    const auto locked_by_newcomer = [](Rig& its_rig) { return its_rig.connect().client.counters().registered_bytes; };
    std::string memory(4 * MiB, '.');
    const Region region = rig.client_session->expose(memory, Access::read);
    region.key(rig.connect().client);
    CHECK(locked_by_newcomer(rig) == locked_with_full_queues);

    const Listener listener = rig.listen();
    connect_many(rig, listener.address(), 40);
    rig.run_until([&] { return rig.accepted.size() == rig.connected.size(); });
    CHECK(locked_by_newcomer(rig) == 4 * KiB);
    CHECK(signal_that_ends([&] {
              LabRig own_rig;
              own_rig.host = roce.host;
              if (locked_by_newcomer(own_rig) != locked_with_full_queues) std::abort();
          }) == 0);

    for (const Side& client : rig.connected) client.close();
    rig.run_until([&] { return rig.client_session->endpoints().empty() && rig.server_session->endpoints().empty(); });
    CHECK(locked_by_newcomer(rig) == locked_with_full_queues);
}
