// The library is the server, and the test plays its client byte by byte.

#include "shared_memory/raw_side.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

using namespace test;

namespace {

enum Type : std::uint64_t { wrap = 1, message, more, write_to, read_from, fetch_add, compare_swap, answer };

std::string words(std::initializer_list<std::uint64_t> values) {
    return {reinterpret_cast<const char*>(std::data(values)), values.size() * sizeof(std::uint64_t)};
}

/// A client that has been invited.
struct InvitedClient : LocalRig {
    InvitedClient() : port(listen().port()), talk(*this, port) {
        server_session->on_log([this](std::string_view line) { log += line; });
        talk.put(wire::mpa_request(0, 1, offering_hello()));
        CHECK((wire::number_at(talk.take_mpa_frame(), 28, 2) & 0x10) != 0);
        talk.say(1, "127.0.0.1 " + std::to_string(talk.local_port()) + " 127.0.0.1 " + std::to_string(port));
        invitation = talk.hear(2);
        REQUIRE(invitation.size() == 50);
        CHECK(wire::number_at(invitation, 48, 2) == talk.local_port());
    }

    File call_socket() const { return connect_locally(invitation.substr(0, 16)); }

    void fetch_file() {
        socket = call_socket();
        put_packet(socket, invitation.substr(16, 16));
        Packet packet = take_packet(*this, socket);
        REQUIRE(packet.bytes == invitation.substr(32, 16));
        file = std::move(packet.file);
    }

    void await_refusal(const std::string& cause) {
        run_until([&] { return !log.empty(); });
        CHECK_MESSAGE(contains(log, cause), log);
        CHECK(accepted.empty());
        socket = File();
        file = File();
        await_no_traces();
    }

    std::uint16_t port;
    RawTalk talk;
    std::string invitation;
    std::string log;
    File socket;
    File file;
};

/// A client that has moved.
struct MovedClient : InvitedClient {
    MovedClient() {
        fetch_file();
        void* start = mmap(nullptr, rings_size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
        REQUIRE(start != MAP_FAILED);
        rings = static_cast<char*>(start);
        talk.say(3);
        CHECK(take_packet(*this, socket).bytes.size() == 1);
        CHECK(talk.take_rest().empty());
        put(message, std::string(8, '\0'), 8);
        await_client().collect();
        key = region.key(server());
        CHECK(take(message) == from_hex("0000 0001 00000000"));
    }
    MovedClient(const MovedClient&) = delete;
    MovedClient& operator=(const MovedClient&) = delete;
    ~MovedClient() { munmap(rings, rings_size); }

    Side& server() { return accepted.front(); }
    std::atomic_ref<std::uint64_t> word_at(std::size_t offset) const {
        return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(rings + offset));
    }
    static std::size_t space_for(std::size_t size) { return (8 + size + 63) / 64 * 64; }

    void put_header(std::uint64_t header) {
        word_at(written) = header;
        send(socket.get(), "", 1, MSG_NOSIGNAL);
    }
    void put(std::uint64_t type, const std::string& body, std::uint64_t argument = 0) {
        body.copy(rings + written + 8, body.size());
        word_at(written + space_for(body.size())) = 0;
        put_header(type | body.size() << 8 | argument << 32);
        written += space_for(body.size());
    }
    std::string take(std::uint64_t type) {
        poll_until([&] { return word_at(taken) != 0; });
        CHECK((word_at(taken) & 0xff) == type);
        std::string body(rings + taken + 8, word_at(taken) >> 8 & 0xffffff);
        taken += space_for(body.size());
        return body;
    }

    void check_ends(std::errc cause, const std::string& text, std::uint32_t fault) {
        check_error(await(server().closed), cause, {text});
        std::uint32_t found = 0;
        std::memcpy(&found, rings + MiB + 4, sizeof found);
        CHECK(found == fault);
        CHECK(memory == std::string(64, '.'));
        check_works(connect());
    }
    void check_broken(const std::string& text) { check_ends(std::errc::protocol_error, text, 5); }

    char* rings = nullptr;
    std::size_t written = 256;
    std::size_t taken = MiB + 256;
    std::string memory = std::string(64, '.');
    Region region = server_session->expose(memory, Access::read_write);
    RemoteKey key;
};

} // namespace

TEST_CASE_FIXTURE(MovedClient, "the records in the rings are as the manual says") {
    const std::string frame = from_hex("0000 0000 00000000 01 000010") + "sixteen bytes...";
    put(message, frame.substr(0, 20), frame.size());
    put(more, frame.substr(20));
    await_messages(server(), 1);
    CHECK(server().messages.front() == "sixteen bytes...");

    put(write_to, words({key.address() + 8, 40}), key.rkey());
    put(fetch_add, words({key.address() + 8, 2, 0}), key.rkey());
    put(compare_swap, words({key.address() + 8, 7, 42}), key.rkey());
    put(read_from, words({key.address() + 7, 9, 0}), key.rkey());
    CHECK(take(answer) == words({40}));
    CHECK(take(answer) == words({42}));
    CHECK(take(answer) == "." + words({7}));

    word_at(256) = 0;
    put(wrap, "");
    written = 256;
    put(read_from | 1 << 4, words({0, 0, 0}));
    CHECK(take(answer).empty());
    CHECK(word_at(128) == MiB + 256);
}

TEST_CASE_FIXTURE(MovedClient, "the file cannot be shrunk, grown or made read-only, and holes in it do no harm") {
    CHECK(ftruncate(file.get(), 0) != 0);
    CHECK(ftruncate(file.get(), rings_size - 1) != 0);
    CHECK(ftruncate(file.get(), 2 * rings_size) != 0);
    CHECK(fcntl(file.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE) != 0);
    CHECK(open(("/proc/self/fd/" + std::to_string(file.get())).c_str(), O_RDWR | O_TRUNC | O_CLOEXEC) < 0);
    CHECK(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, rings_size) == 0);
    server().send("after the hole");
    CHECK(take(message).ends_with("after the hole"));
}

TEST_CASE_FIXTURE(MovedClient, "a record that breaks the format ends the connection, with the cause") {
    SUBCASE("too long for the ring") {
        put_header(write_to | (MiB - written - 8) << 8);
        check_broken("does not fit the ring");
    }
    SUBCASE("a wrap to records that have been read") {
        put(wrap, "");
        check_broken("old record");
    }
    SUBCASE("an unknown type") {
        put(9, "");
        check_broken("unknown type 9");
    }
    SUBCASE("a frame that is too long") {
        put(message, pattern(100), 65536);
        check_broken("too long");
    }
    SUBCASE("a first piece with no headers") {
        put(message, pattern(15), 1000);
        check_broken("malformed frame");
    }
    SUBCASE("more than was announced") {
        put(message, pattern(100), 1000);
        put(more, pattern(901));
        check_broken("more of a frame");
    }
    SUBCASE("a frame inside another") {
        put(message, pattern(100), 1000);
        put(message, pattern(8), 8);
        check_broken("inside another");
    }
    SUBCASE("a piece of no frame") {
        put(more, "x");
        check_broken("had not begun");
    }
    SUBCASE("a short write") {
        put(write_to, "1234567", key.rkey());
        check_broken("no address");
    }
    SUBCASE("a short request") {
        put(read_from, words({key.address(), 1}), key.rkey());
        check_broken("malformed request");
    }
    SUBCASE("a misaligned atomic") {
        put(fetch_add, words({key.address() + 1, 1, 0}), key.rkey());
        check_broken("misaligned");
    }
    SUBCASE("an answer to nothing") {
        put(answer, "x");
        check_broken("was not made");
    }
    SUBCASE("an answer that is too long") {
        server().read(RemoteKey(1, 1, 4), [](const Error&, Buffer) {});
        take(read_from);
        put(answer, "12345");
        check_broken("too much");
    }
    SUBCASE("too many reads") {
        for (int count = 0; count <= 128; ++count) put(read_from, words({0, 0, 0}));
        check_broken("too many reads");
    }
    SUBCASE("a position ahead of the writer") {
        word_at(MiB + 128) = 5 * MiB + 256;
        server().write(RemoteKey(1, 1, 2 * MiB), pattern(2 * MiB));
        check_broken("where it cannot be");
    }
}

TEST_CASE_FIXTURE(MovedClient, "an access that the key does not cover ends the connection, and changes nothing") {
    SUBCASE("a wrong key") {
        put(write_to, words({key.address(), 0}), key.rkey() + 1);
        check_ends(std::errc::permission_denied, "wrong or revoked", 1);
    }
    SUBCASE("no right") {
        const Region read_only = server_session->expose(memory, Access::read);
        const RemoteKey other = read_only.key(server());
        put(fetch_add, words({other.address(), 1, 0}), other.rkey());
        check_ends(std::errc::permission_denied, "without the right", 2);
    }
    SUBCASE("a size that wraps around") {
        put(read_from, words({key.address(), UINT64_MAX, 0}), key.rkey());
        check_ends(std::errc::permission_denied, "wraps around", 3);
    }
    SUBCASE("one byte too far") {
        put(write_to, words({key.address() + 57, 0}), key.rkey());
        check_ends(std::errc::permission_denied, "outside a region", 4);
    }
}

TEST_CASE_FIXTURE(MovedClient, "a peer that asks to be woken and never listens blocks nothing") {
    for (int count = 0; count < 5000; ++count) {
        word_at(MiB) = 1;
        server().write(RemoteKey(1, 1, 1), "x");
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    CHECK(server().is_open());
    socket = File();
    word_at(MiB) = 1;
    server().send("to nobody"); // SIGPIPE would end the test
    check_error(await(server().closed), std::errc::connection_reset);
}

TEST_CASE_FIXTURE(InvitedClient, "strangers at the socket get nothing, and do not keep the client out") {
    const File guesser = call_socket();
    put_packet(guesser, invitation.substr(32, 16));
    CHECK(take_packet(*this, guesser).bytes.empty());
    std::vector<File> silent(20);
    for (File& stranger : silent) stranger = call_socket();
    CHECK(take_packet(*this, silent.front()).bytes.empty());
    CHECK(mapped_rings().empty());

    fetch_file();
    CHECK(file.get() >= 0);
    for (const File& stranger : silent) CHECK(take_packet(*this, stranger).bytes.empty());
}

TEST_CASE_FIXTURE(InvitedClient, "a client that has the file may still stay, and its reason stays text") {
    fetch_file();
    talk.say(4, "no \x1b[2J" + std::string(1000, '!'));
    talk.say(0, std::string(7, '\0')); // a first frame
    const std::string reason = await_client().fallback_reason();
    CHECK_FALSE(accepted.front().shares_memory());
    CHECK(contains(reason, "the peer says: no ?[2J!"));
    CHECK(reason.size() < 300);
    socket = File();
    file = File();
    await_no_traces();
}

TEST_CASE_FIXTURE(InvitedClient, "a client that does not call in time loses the socket, and may still stay") {
    CHECK(named_sockets() == 1);
    poll_until([] { return named_sockets() == 0; });
    talk.say(4, "too late");
    talk.say(0, std::string(7, '\0')); // its first frame
    CHECK_FALSE(await_client().shares_memory());
}

TEST_CASE_FIXTURE(InvitedClient, "a move that is broken off leaves nothing behind") {
    SUBCASE("a commit without the file") {
        talk.say(3);
        await_refusal("that it does not have");
    }
    SUBCASE("a second request") {
        talk.say(1);
        await_refusal("unexpected message");
    }
    SUBCASE("a hang-up") {
        fetch_file();
        talk.reset();
        await_refusal("reset");
    }
}
