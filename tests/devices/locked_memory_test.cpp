#include "devices/lab.hpp"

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

TEST_CASE_FIXTURE(LabRig, "with 64 KiB of locked memory, one connection works and the next names the limit to raise") {
    on_each_device();
    Child server = start_as_ordinary_user(64 * KiB, {"serve", host + ":0", "echo"});
    const std::string address = await_line(server, "listening on ");
    const Dialled first = dial(address);
    REQUIRE_MESSAGE(!first.error, first.error);
    Error refusal;
    for (int count = 0; count < 3 && !refusal; ++count) refusal = dial(address).error;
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
