// Large messages from memory that is registered already. The shim shows all that the device is told.

#include "adapters/shim/shim.hpp"
#include "devices/lab.hpp"
#include "support/own_process.hpp"
#include "support/process.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

using namespace test;

namespace {

bool lies_in(std::span<const char> part, std::span<const std::byte> whole) {
    const std::span<const std::byte> bytes = std::as_bytes(part);
    return bytes.data() >= whole.data() && bytes.data() + bytes.size() <= whole.data() + whole.size();
}

/// A variant is "rxe", "siw", or the name of a profile that is laid over rxe.
const LabDevice& choose_adapter(const std::string& variant) {
    if (variant != "rxe" && variant != "siw") setenv("TEST_ADAPTER", variant.c_str(), 1);
    return device_of_type(variant == "siw" ? "siw" : "rxe");
}

struct InPlaceRig : LabRig {
    struct Window {
        std::span<const char> memory;
        RemoteKey key;
    };

    explicit InPlaceRig(const LabDevice& device = roce) {
        host = device.host;
        shim::faults().on_registration = [this](const ibv_mr& mr, unsigned access) { note_registration(mr, access); };
        shim::faults().on_request = [this](const ibv_send_wr& request, std::span<const std::span<char>> memory) {
            note_request(request, memory);
        };
        shim::faults().on_completion = [this](const ibv_wc& completion) {
            const bool is_success = completion.status == IBV_WC_SUCCESS;
            const bool is_of_trial = completion.wr_id == 0;
            if (is_success && !is_of_trial && completion.opcode == IBV_WC_LOCAL_INV) ++invalidations;
        };
    }
    ~InPlaceRig() { shim::faults() = {}; }

    void note_registration(const ibv_mr& mr, unsigned access) {
        registrations.push_back({{static_cast<const char*>(mr.addr), mr.length}, access});
    }

    void note_request(const ibv_send_wr& request, std::span<const std::span<char>> memory) {
        if (request.opcode == IBV_WR_BIND_MW) {
            const ibv_mw_bind_info& bound = request.bind_mw.bind_info;
            CHECK(bound.mw_access_flags == IBV_ACCESS_REMOTE_READ);
            windows.push_back({memory.front(), {bound.addr, request.bind_mw.rkey, bound.length}});
        } else if (request.opcode == IBV_WR_RDMA_READ) {
            for (const std::span<char> piece : memory) read_in_place += lies_in(piece, target) ? piece.size() : 0;
        }
    }

    Buffer allocate_pattern(std::size_t size) {
        Buffer buffer = client_session->allocate(size);
        std::ranges::copy(bytes_of(pattern(size)), buffer.begin());
        return buffer;
    }

    /// Sends `count` messages into `target`, four at a time.
    void stream(const Pair& pair, std::span<const std::byte> message, std::size_t count) {
        std::size_t received = 0;
        pair.server.recv_into([&](std::size_t) { return target.bytes(); },
                              [&](const Error& error, std::span<std::byte> bytes) {
                                  REQUIRE_MESSAGE(!error, error);
                                  REQUIRE(std::memcmp(bytes.data(), message.data(), message.size()) == 0);
                                  bytes.front() = bytes.back() = ~message.front();
                                  ++received;
                              });
        std::size_t sent = 0;
        std::size_t finished = 0;
        const std::function<void()> send_next = [&] {
            if (sent == count) return;
            ++sent;
            pair.client.send(borrow(message), [&](const Error& error) {
                REQUIRE_MESSAGE(!error, error);
                ++finished;
                send_next();
            });
        };
        for (int started = 0; started < 4; ++started) send_next();
        run_until([&] { return received == count && finished == count; }, 600s);
        pair.server.recv({});
    }

    /// Returns once the window of `message` is open. The peer takes nothing until it is told to.
    RemoteKey offer(const Pair& pair, std::span<const std::byte> message, Completion done) {
        const std::size_t before = windows.size();
        pair.client.send(borrow(message), std::move(done));
        run_until([&] { return windows.size() > before; });
        run_for(50ms);
        return windows.back().key;
    }

    /// A read that is refused ends its connection.
    bool can_read(const Endpoint& reader, const RemoteKey& key) {
        const Outcome read;
        reader.read(key, read.read_completion());
        return !await(read);
    }

    Buffer target = server_session->allocate(MiB);
    std::vector<std::pair<std::span<const char>, unsigned>> registrations;
    std::vector<Window> windows;
    std::size_t invalidations = 0;
    std::size_t read_in_place = 0;
};

const std::vector<std::string> with_windows{"rxe", "mlx5"};

} // namespace

TEST_CASE("1,000 messages of 1 MiB from allocate into allocate take no copy and no registration") {
    const auto variant = in_own_process(with_windows, as_ordinary_user(8 * MiB));
    if (!variant) return;
    InPlaceRig rig(choose_adapter(*variant));
    const Pair pair = rig.connect();
    const Buffer message = rig.allocate_pattern(MiB);
    rig.stream(pair, message, 1); // it registers the two buffers
    const std::size_t registrations = rig.registrations.size();
    rig.stream(pair, message, 1000);

    // What the device moves from one buffer straight to the other is not copied.
    std::size_t lent_in_place = 0;
    for (const auto& window : rig.windows) lent_in_place += lies_in(window.memory, message) ? window.memory.size() : 0;
    CHECK(lent_in_place == 1001 * MiB);
    CHECK(rig.read_in_place == 1001 * MiB);
    CHECK(rig.registrations.size() == registrations);
}

TEST_CASE("a window opens only its message, only to its connection, and only until the callback") {
    const auto variant = in_own_process(with_windows);
    if (!variant) return;
    InPlaceRig rig(choose_adapter(*variant));
    const Buffer buffer = rig.allocate_pattern(300 * KiB);
    const std::span<const std::byte> message = *variant == "rxe" ? buffer : buffer.bytes().subspan(1000, 100 * KiB);

    const Pair pair = rig.connect();
    const Outcome sent;
    const RemoteKey key = rig.offer(pair, message, [&](const Error& error) {
        CHECK(rig.invalidations == 1);
        sent.completion()(error);
    });
    CHECK(static_cast<const void*>(rig.windows.back().memory.data()) == message.data());
    CHECK(key.size() == message.size());
    CHECK(key.address() != reinterpret_cast<std::uintptr_t>(message.data()));
    CHECK(rig.can_read(pair.server, key));
    CHECK_FALSE(rig.can_read(rig.connect().server, key));
    pair.server.collect();
    CHECK_SUCCESS(rig.await(sent));
    CHECK_FALSE(rig.can_read(rig.connect().server, key));
    CHECK_FALSE(rig.can_read(pair.server, key));

    for (const std::uint64_t offset : {UINT64_MAX, std::uint64_t{message.size()}}) {
        const Pair other = rig.connect();
        const RemoteKey open = rig.offer(other, message, [](const Error&) {});
        CHECK_FALSE(rig.can_read(other.server, {open.address() + offset, open.rkey(), 1}));
    }
}

TEST_CASE_FIXTURE(InPlaceRig, "on rxe, whose windows open a whole registration, a part of a buffer is staged") {
    const Buffer buffer = allocate_pattern(300 * KiB);
    stream(connect(), buffer.bytes().first(buffer.size() - 1), 2);
    // This message is as long as the region, and only begins in it.
    const std::string memory = pattern(2 * MiB + 100);
    const Region region = client_session->expose(bytes_of(memory).first(2 * MiB), Access::read);
    target = server_session->allocate(2 * MiB);
    stream(connect(), bytes_of(memory).last(2 * MiB), 2);
    CHECK(windows.empty());
}

TEST_CASE("without windows, a message from allocate is staged, and nothing opens its buffer") {
    const auto variant = in_own_process({"siw", "bnxt_re", "mana", "hfi1"});
    if (!variant) return;
    InPlaceRig rig(choose_adapter(*variant));
    const Buffer message = rig.allocate_pattern(MiB);
    rig.stream(rig.connect(), message, 10);
    CHECK(rig.windows.empty());
    REQUIRE_FALSE(rig.registrations.empty());
    for (const auto& [memory, access] : rig.registrations) {
        const bool is_users = lies_in(memory, message) || lies_in(memory, rig.target);
        if (is_users) CHECK((access & ~unsigned{IBV_ACCESS_LOCAL_WRITE}) == 0);
    }
}

TEST_CASE_FIXTURE(InPlaceRig, "a message from a region goes in place, unless its memory cannot be written") {
    const Pair pair = connect();
    void* const pages = mmap(nullptr, MiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const std::span<std::byte> memory(static_cast<std::byte*>(pages), MiB);
    std::ranges::copy(bytes_of(pattern(MiB)), memory.begin());
    for (const bool is_writable : {true, false}) {
        if (!is_writable) mprotect(pages, MiB, PROT_READ);
        const Region region = client_session->expose(std::span<const std::byte>(memory), Access::read);
        windows.clear();
        stream(pair, memory, 3);
        CHECK(windows.size() == (is_writable ? 3 : 0));
    }
    munmap(pages, MiB);
}

TEST_CASE("windows keep their order among small messages, gathers, reads and writes, in both directions") {
    const auto variant = in_own_process({"mlx5"});
    if (!variant) return;
    InPlaceRig rig(choose_adapter(*variant));
    const Pair pair = rig.connect();
    const Buffer large = rig.allocate_pattern(2 * MiB + 100 * KiB + 3);
    std::string theirs(100 * KiB, '.');
    const Region region = rig.server_session->expose(theirs, Access::read_write);
    pair.server.recv([&](Buffer message) {
        Buffer echo = rig.server_session->allocate(message.size());
        std::ranges::copy(message, echo.begin());
        pair.server.send(std::move(echo));
    });
    pair.client.collect();
    std::vector<std::string> expected;
    for (const std::size_t size : {64 * KiB, large.size(), 64 * KiB + 1, MiB, 200 * KiB}) {
        const std::span<const std::byte> body = large.bytes().first(size);
        pair.client.send("small");
        pair.client.read(region.key(pair.server), [](const Error& error, Buffer) { CHECK_SUCCESS(error); });
        pair.client.send(borrow(body), [](const Error& error) { CHECK_SUCCESS(error); });
        pair.client.write(region.key(pair.server), "tiny");
        pair.client.send(gather("head", borrow(body)), [](const Error& error) { CHECK_SUCCESS(error); });
        const std::string text(large.text().substr(0, size));
        expected.insert(expected.end(), {"small", text, "head" + text});
    }
    rig.await_messages(pair.client, expected.size());
    CHECK((pair.client.messages == expected));
    pair.client.close();
    CHECK_SUCCESS(rig.await(pair.client.closed));
    CHECK(rig.windows.size() == 28);
    CHECK(rig.invalidations == 28);
}

TEST_CASE_FIXTURE(InPlaceRig, "a connection that ends with open windows leaves neither them nor its queue pair") {
    const Pair pair = connect();
    Buffer message = allocate_pattern(3 * MiB);
    const Outcome sent;
    const RemoteKey key = offer(pair, message, sent.completion());
    const std::size_t pinned = status_of("VmPin") * KiB;
    pair.client.abort();
    CHECK(await(sent));
    await(pair.server.closed);
    message = {};
    CHECK(status_of("VmPin") * KiB <= pinned - 3 * MiB);
    CHECK_FALSE(contains(shell("rdma resource show qp link rxe0/1"), "type RC"));
    CHECK_FALSE(can_read(connect().server, key));
}

TEST_CASE_FIXTURE(InPlaceRig, "a forked child that ends its copy of a session leaves the parent's windows open") {
    const Pair pair = connect();
    Buffer message = allocate_pattern(3 * MiB);
    const Outcome sent;
    offer(pair, message, sent.completion());
    CHECK(signal_that_ends([&] {
              uv_loop_fork(&loop);
              client_session.reset();
              message = {};
          }) == 0);
    pair.server.collect();
    await_messages(pair.server, 1);
    CHECK((pair.server.messages.front() == pattern(3 * MiB)));
    CHECK_SUCCESS(await(sent));
}

TEST_CASE("a daemon fails the send whose window it inherited, and sends the same buffer in place again") {
    if (!in_own_process()) return;
    InPlaceRig rig;
    const Buffer message = rig.allocate_pattern(MiB);
    const Outcome sent;
    rig.offer(rig.connect(), message, sent.completion());
    become_daemon(rig.loop);
    check_error(rig.await(sent), std::errc::connection_aborted, {"has forked"});

    rig.windows.clear();
    rig.stream(rig.connect(), message, 3);
    CHECK(rig.windows.size() == 3);
}

TEST_CASE_FIXTURE(InPlaceRig,
                  "an open window does not hold up the removal of its device, and its buffer stays of use") {
    const Pair pair = connect();
    const Buffer message = allocate_pattern(MiB);
    const Outcome sent;
    offer(pair, message, sent.completion());
    Child removal({"rdma", "link", "delete", roce.name});
    CHECK(await(sent));
    await(pair.server.closed);
    CHECK(await(removal, 10s) == 0);

    shell("rdma link add " + roce.name + " type " + roce.type + " netdev " + roce.interface);
    poll_until([&] { return contains(shell("rdma link show " + roce.name + "/1"), "ACTIVE"); });
    windows.clear();
    stream(connect(), message, 3);
    CHECK(windows.size() == 3);
}

TEST_CASE("windows that stalled receivers hold open do not keep a region out") {
    if (!in_own_process({""}, as_ordinary_user(8 * MiB))) return;
    InPlaceRig rig;
    std::vector<Buffer> messages;
    for (int count = 0; count < 6; ++count) rig.connect();
    const std::size_t left = 8 * MiB - status_of("VmPin") * KiB;
    for (const Side& sender : rig.connected) {
        sender.send(borrow(messages.emplace_back(rig.allocate_pattern(600 * KiB))), [](const Error&) {});
    }
    rig.run_for(200ms);
    CHECK_FALSE(rig.windows.empty());
    const std::string memory(left / 4 * 3 - 8 * KiB, '.');
    const Region region = rig.client_session->expose(memory, Access::read);
    CHECK_SUCCESS(thrown_by([&] { region.key(rig.connected.front()); }));

    for (Side& receiver : rig.accepted) {
        receiver.collect();
        rig.await_messages(receiver, 1);
        CHECK((receiver.messages.front() == pattern(600 * KiB)));
    }
}

TEST_CASE_FIXTURE(InPlaceRig, "the library's own buffers ask for relaxed ordering, and the user's memory does not") {
    const Pair pair = connect();
    const auto is_relaxed = [](const auto& made) { return (made.second & IBV_ACCESS_RELAXED_ORDERING) != 0; };
    REQUIRE_FALSE(registrations.empty());
    CHECK(std::ranges::all_of(registrations, is_relaxed));

    const Buffer message = allocate_pattern(MiB);
    const Region region = client_session->expose(message, Access::read);
    region.key(pair.client);
    stream(pair, message, 1);
    std::erase_if(registrations,
                  [&](const auto& made) { return !lies_in(made.first, message) && !lies_in(made.first, target); });
    CHECK(registrations.size() == 3);
    CHECK(std::ranges::none_of(registrations, is_relaxed));
}
