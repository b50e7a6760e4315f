#include "support/rig.hpp"

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cstdio>
#include <numeric>

using namespace test;

TEST_CASE_FIXTURE(Rig, "reads and writes of any length move exactly their bytes") {
    const auto [server, client] = connect();
    std::string memory(2 * MiB + 100, '.');
    const Region region = server_session->expose(memory, Access::read_write);
    const RemoteKey key = RemoteKey::from_bytes(region.key(server).to_bytes());
    CHECK(key.size() == memory.size());
    CHECK(region.key(server) == key);

    for (const std::size_t size :
         std::vector<std::size_t>{0, 1, 80, 81, 257, 4096, 4097, 64753, 65537, 128 * KiB, 2 * MiB + 3}) {
        CAPTURE(size);
        std::ranges::fill(memory, '.');
        const Outcome written;
        const Outcome read;
        const Outcome filled;
        std::string target(size, '?');
        client.write(key.slice(7, size), pattern(size, size), written.completion());
        client.read(key.slice(6, size + 2), read.read_completion());
        client.read(key.slice(7, size + 1), borrow(target), filled.completion());
        CHECK_SUCCESS(await(written));
        CHECK_SUCCESS(await(read));
        CHECK_SUCCESS(await(filled));
        CHECK((read.data() == "." + pattern(size, size) + "."));
        CHECK((target == pattern(size, size)));
        CHECK((memory.substr(6, size + 2) == read.data()));
    }
}

TEST_CASE_FIXTURE(Rig, "the accepting side reads and writes too") {
    const auto [server, client] = connect();
    std::array<std::uint32_t, 4> numbers{1, 2, 3, 4};
    const Region region = client_session->expose(numbers, Access::read_write);
    const std::array<std::uint32_t, 1> five{5};
    server.write(region.key(client).slice(4, 4), std::as_bytes(std::span(five)));
    const Outcome read;
    server.read(region.key(client), read.read_completion());
    CHECK_SUCCESS(await(read));
    CHECK(numbers == std::array<std::uint32_t, 4>{1, 5, 3, 4});
    CHECK(std::ranges::equal(bytes_of(read.data()), std::as_bytes(std::span(numbers))));
}

TEST_CASE_FIXTURE(Rig, "ranges of numbers are written and read as their bytes") {
    const auto [server, client] = connect();
    std::vector<float> memory(3);
    const Region region = server_session->expose(memory, Access::read_write);
    client.write(region.key(server), std::array{1.5F, -2.0F});
    std::vector<float> copy(3, 9);
    const Outcome read;
    client.read(region.key(server), borrow(copy), read.completion());
    CHECK_SUCCESS(await(read));
    CHECK(copy == std::vector<float>{1.5F, -2, 0});
}

TEST_CASE_FIXTURE(Rig, "a pointer and a size are exposed, written and lent") {
    const auto [server, client] = connect();
    std::string memory(8, '.');
    const Region region = server_session->expose(static_cast<void*>(memory.data()), 5, Access::read_write);
    const RemoteKey key = region.key(server);
    CHECK(key.size() == 5);
    client.write(key, "a\0bc", 3);
    std::string copy(6, '?');
    const Outcome read;
    client.read(key, borrow(copy.data(), 4), read.completion());
    CHECK_SUCCESS(await(read));
    CHECK(copy == std::string("a\0b.??", 6));

    const auto expose_constants = [&] { return server_session->expose(memory.c_str(), 5, Access::write); };
    check_error(thrown_by(expose_constants), std::errc::invalid_argument);
}

TEST_CASE_FIXTURE(Rig, "a message sees the write before it") {
    const Pair pair = connect();
    std::string memory(3 * MiB, '.');
    const Region region = server_session->expose(memory, Access::write);
    std::size_t seen = 0;
    pair.server.recv([&](Buffer) {
        CHECK(is_pattern(bytes_of(memory), seen));
        ++seen;
    });
    for (std::size_t round = 0; round < 3; ++round) {
        // More than goes to the transport at once.
        pair.client.write(region.key(pair.server), pattern(memory.size(), 99));
        pair.client.write(region.key(pair.server), pattern(memory.size(), round));
        pair.client.send("look");
        run_until([&] { return seen == round + 1; });
    }
}

TEST_CASE_FIXTURE(Rig, "reads and writes do not wait for message credit") {
    const auto [server, client] = connect();
    std::string memory = "before";
    const Region region = server_session->expose(memory, Access::read_write);
    for (int index = 0; index < 200; ++index) client.send(pattern(1000));
    const Outcome read;
    client.write(region.key(server), "after!");
    client.read(region.key(server), read.read_completion());
    CHECK_SUCCESS(await(read));
    CHECK(read.data() == "after!");
    CHECK(client.queued_bytes() > 100'000);
}

TEST_CASE_FIXTURE(Rig, "more reads than a device allows at once all complete, in order") {
    const auto [server, client] = connect();
    std::vector<std::uint16_t> numbers(1000);
    std::iota(numbers.begin(), numbers.end(), 0);
    const Region region = server_session->expose(numbers, Access::read);
    std::vector<std::uint16_t> found;
    for (std::size_t index = 0; index < numbers.size(); ++index) {
        client.read(region.key(server).slice(2 * index, 2), [&](const Error& error, Buffer data) {
            found.push_back(error ? 0 : *reinterpret_cast<const std::uint16_t*>(data.data()));
        });
    }
    run_until([&] { return found.size() == numbers.size(); });
    CHECK(found == numbers);
}

TEST_CASE_FIXTURE(Rig, "bounds and rights are checked before posting, and fail that operation alone") {
    const auto [server, client] = connect();
    const std::string constant = "constant";
    std::string inbox = "inbox";
    const Region readable = server_session->expose(constant, Access::read);
    const Region writable = server_session->expose(inbox, Access::write);
    std::string target(9, '?');
    std::array<Outcome, 5> outcomes;
    client.write(readable.key(server), "x", outcomes[0].completion());
    client.read(writable.key(server), outcomes[1].read_completion());
    client.write(writable.key(server), "123456", outcomes[2].completion());
    client.read(readable.key(server), borrow(target), outcomes[3].completion());
    client.read(RemoteKey(0, 1, UINT64_MAX), outcomes[4].read_completion());
    check_error(await(outcomes[0]), std::errc::permission_denied, {"writing"});
    check_error(await(outcomes[1]), std::errc::permission_denied, {"reading"});
    check_error(await(outcomes[2]), std::errc::result_out_of_range, {"6 bytes", "5 bytes"});
    check_error(await(outcomes[3]), std::errc::result_out_of_range);
    check_error(await(outcomes[4]), std::errc::not_enough_memory);
    CHECK(inbox == "inbox");
    check_works({server, client});
}

TEST_CASE_FIXTURE(Rig, "expose and key refuse what cannot work") {
    const Pair pair = connect();
    const std::string constant = "constant";
    std::string nothing;
    check_error(thrown_by([&] { static_cast<void>(server_session->expose(constant, Access::write)); }),
                std::errc::invalid_argument, {"constant"});
    check_error(thrown_by([&] { static_cast<void>(server_session->expose(nothing, Access::read)); }),
                std::errc::invalid_argument, {"empty"});
    const Region region = server_session->expose(constant, Access::read);
    check_error(thrown_by([&] { region.key(pair.client); }), std::errc::invalid_argument, {"another session"});
    pair.server.abort();
    check_error(thrown_by([&] { region.key(pair.server); }), Errc::closed);
}

TEST_CASE_FIXTURE(Rig, "a session is one trust boundary: any of its peers can use a key") {
    const Listener listener = listen();
    const Pair first = connect(listener);
    const Pair second = connect(listener);
    const std::string memory = "shared";
    const Region region = server_session->expose(memory, Access::read);
    CHECK(region.key(first.server) == region.key(second.server));
    const Outcome read;
    second.client.read(region.key(first.server), read.read_completion());
    CHECK_SUCCESS(await(read));
    CHECK(read.data() == "shared");
}

TEST_CASE_FIXTURE(Rig, "when ~Region returns, nothing touches the memory") {
    const auto [server, client] = connect();
    auto memory = std::make_unique<std::string>(2 * MiB, '.');
    Region region = server_session->expose(*memory, Access::read_write);
    const RemoteKey key = region.key(server);
    bool is_writing = false;
    SUBCASE("while it is written") {
        is_writing = true;
    }
    SUBCASE("while it is read") {}
    for (std::size_t index = 0; index < 25; ++index) {
        if (is_writing) {
            client.write(key, std::string(key.size(), 'w'));
        } else {
            client.read(key, [](const Error&, Buffer) {});
        }
    }
    const Endpoint user = client;
    run_until([&] { return is_writing ? memory->front() == 'w' : user.counters().bytes_read > 0; });
    region = {};
    std::ranges::fill(*memory, '.');
    if (!is_writing) memory.reset(); // for the sanitizer to watch
    CHECK(await(client.closed));
    CHECK(await(server.closed));
    if (memory) CHECK(memory->find('w') == std::string::npos);
}

TEST_CASE_FIXTURE(Rig, "memory of every origin can be the local side of a large transfer") {
    const auto [server, client] = connect();
    constexpr std::size_t size = MiB + 4097;
    std::string remote(size, '.');
    const Region region = server_session->expose(remote, Access::read_write);
    std::string ordinary(size, '.');
    std::span<std::byte> local = std::as_writable_bytes(std::span(ordinary));
    Buffer allocated;
    Region exposed;
    std::shared_ptr<void> mapping;
    SUBCASE("ordinary") {}
    SUBCASE("from Session::allocate") {
        local = allocated = client_session->allocate(size);
    }
    SUBCASE("inside a region") {
        exposed = client_session->expose(ordinary, Access::read_write);
    }
    SUBCASE("inside a read-only region") {
        exposed = client_session->expose(ordinary, Access::read);
    }

#ifndef _WIN32
    SUBCASE("a writable file mapping") {
        // In the current directory, since /tmp may be memory, which can be pinned.
        std::string name = "mapping-XXXXXX";
        const int file = mkstemp(name.data());
        const int descriptor = file >= 0 ? file : fileno(std::tmpfile());
        REQUIRE(ftruncate(descriptor, size) == 0);
        void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        REQUIRE(start != MAP_FAILED);
        close(descriptor);
        mapping = {start, [name](void* mapped) {
                       munmap(mapped, size);
                       unlink(name.c_str());
                   }};
        local = {static_cast<std::byte*>(start), size};
    }
#endif
    server.collect();
    for (std::size_t round = 1; round <= 2; ++round) {
        std::array<Outcome, 3> outcomes;
        fill_pattern(local, round);
        client.write(region.key(server), borrow(local), outcomes[0].completion());
        client.send(borrow(local), outcomes[1].completion());
        await_messages(server, round);
        CHECK_SUCCESS(await(outcomes[0]));
        CHECK_SUCCESS(await(outcomes[1]));
        CHECK(is_pattern(bytes_of(remote), round));
        CHECK((server.messages.back() == remote));
        std::ranges::fill(local, std::byte{0});
        client.read(region.key(server), borrow(local), outcomes[2].completion());
        CHECK_SUCCESS(await(outcomes[2]));
        CHECK(is_pattern(local, round));
    }
}

TEST_CASE_FIXTURE(Rig, "a flush or an empty read works while the peer's adapter is busy") {
    const Pair pair = connect();
    const std::string memory = pattern(MiB);
    const Region region = server_session->expose(memory, Access::read);
    const RemoteKey key = region.key(pair.server);
    const std::vector<Outcome> outcomes(3);
    pair.client.read(key, outcomes[0].read_completion());
    pair.client.read(key.slice(0, 0), outcomes[1].read_completion());
    pair.client.flush(outcomes[2].completion());
    for (const Outcome& outcome : outcomes) CHECK_SUCCESS(await(outcome));
    check_works(pair);
}
