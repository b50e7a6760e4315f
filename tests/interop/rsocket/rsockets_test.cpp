// Programs on rdma-core's rsockets, unmodified, as peers. It runs in the lab.

#include "rig.hpp"
#include "support/process.hpp"

using namespace test;

namespace {

/// In each round, rstream's client sends `count` pieces of `size` bytes, and then its server does.
struct Run {
    std::size_t size;
    std::size_t count;
    std::size_t rounds;
};

/// Each direction goes several times around rstream's ring of 512 KiB, with pieces that straddle its buffers.
constexpr Run large_pieces{100'003, 7, 3};
/// Each direction uses up its credits several times before it has filled a buffer.
constexpr Run small_pieces{3, 1'000, 1};
/// In each direction the count of messages passes 65,536, where it wraps.
constexpr Run wrapping_credits{1, 66'000, 1};

/// Before the rounds, each side of rstream sends this many bytes.
constexpr std::size_t opening_size = 16;

/// What rstream sends and expects from position `start` on.
std::string counting_bytes(std::size_t start, std::size_t size) {
    std::string bytes(size, '\0');
    for (std::size_t index = 0; index < size; ++index) bytes[index] = static_cast<char>(start + index);
    return bytes;
}

struct RsocketsRig : StreamRig {
    /// meson.build gives the reason for its priority.
    static std::vector<std::string> on_rsockets(std::vector<std::string> command) {
        if (!setting().is_roce()) command.insert(command.begin(), {"chrt", "--idle", "0"});
        return command;
    }

    static std::vector<std::string> rstream(const Run& run, const std::vector<std::string>& addressing) {
        std::vector<std::string> command{"rstream", "-T", "verify", "-T", "blocking"};
        command.insert(command.end(), {"-S", std::to_string(run.size), "-C", std::to_string(run.count)});
        command.insert(command.end(), {"-I", std::to_string(run.rounds)});
        command.insert(command.end(), addressing.begin(), addressing.end());
        return on_rsockets(command);
    }

    std::vector<std::string> rstream_client(const Run& run) {
        return rstream(run, {"-s", host, "-p", std::to_string(listen_for_streams().port())});
    }

    std::vector<std::string> preloaded(const std::string& role, const std::string& port) const {
        return on_rsockets({"env", "LD_PRELOAD=/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so",
                            built(socket_program_path), role, host, port});
    }

    void expect(const StreamPointer& stream, const std::string& bytes) {
        const Received received = read_at_least(stream, bytes.size());
        REQUIRE_MESSAGE(!received.error, received.error);
        REQUIRE((received.bytes == bytes));
    }

    void exchange(const StreamPointer& stream, const std::string& bytes, std::size_t piece_size, bool is_client) {
        if (is_client) write_all(stream, bytes, piece_size);
        expect(stream, bytes);
        if (!is_client) write_all(stream, bytes, piece_size);
    }

    void check_run(const Run& run, Child& peer, const StreamPointer& stream, bool is_client) {
        INFO(peer.output());
        exchange(stream, counting_bytes(0, opening_size), opening_size, is_client);
        const std::size_t round_size = run.size * run.count;
        for (std::size_t round = 0; round < run.rounds; ++round) {
            exchange(stream, counting_bytes(opening_size + round * round_size, round_size), run.size, is_client);
        }
        const Received rest = read_to_end(stream);
        CHECK(rest.bytes.empty());
        check_error(rest.error, Errc::end_of_stream);
        CHECK_SUCCESS(await_close(stream));
        CHECK(await(peer) == 0);
        CHECK(contains(peer.output(), "\ncustom ")); // its line of results
    }

    std::string address() const { return host + ":" + own_port; }

    static inline int next_port = 7600;
    std::string own_port = std::to_string(next_port++);
};

} // namespace

TEST_SUITE_BEGIN("lab");

TEST_CASE_FIXTURE(RsocketsRig, "rstream verifies as the client") {
    Run run = large_pieces;
    SUBCASE("large pieces") {}
    SUBCASE("small pieces") {
        run = small_pieces;
    }
    Child client(rstream_client(run));
    check_run(run, client, accept_stream(), false);
}

TEST_CASE_FIXTURE(RsocketsRig, "rstream verifies as the server") {
    Run run = large_pieces;
    SUBCASE("large pieces") {}
    SUBCASE("small pieces") {
        // The count is the same on both kinds of network, and siw takes minutes to wrap it.
        run = setting().is_roce() ? wrapping_credits : small_pieces;
    }
    Child server(rstream(run, {"-b", host, "-p", own_port}));
    poll_until([&] { return listens_for_rdma(server.id(), own_port); });
    check_run(run, server, connect_stream(address()), true);
}

TEST_CASE_FIXTURE(RsocketsRig, "rstream notices one wrong byte") {
    const Run run{1000, 1, 1};
    Child client(rstream_client(run));
    const StreamPointer stream = accept_stream();
    exchange(stream, counting_bytes(0, opening_size), opening_size, false);
    std::string bytes = counting_bytes(opening_size, run.size);
    expect(stream, bytes);
    bytes.back() ^= 1;
    stream->write(bytes);
    CHECK(await(client) != 0);
    CHECK(client.line_after("data verification failed byte ") == "1015");
    CHECK_FALSE(contains(client.output(), "\ncustom "));
}

TEST_CASE_FIXTURE(RsocketsRig, "a socket program under librspreload is the client of rsocket_echo") {
    Child echo(echo_command());
    Child client(preloaded("client", await_echo_port(echo)));
    INFO(client.output());
    CHECK(await(client) == 0);
    CHECK(client.line_after("carried by ") == "a library");
    CHECK(client.line_after("bytes verified: ") == std::to_string(2 * MiB));
    CHECK(await_line(echo, " left: ") == "done");
    CHECK(echo.line_after(" connected over ") == "verbs");
}

TEST_CASE_FIXTURE(RsocketsRig, "a socket program under librspreload is the server of rsocket_cat") {
    Child server(preloaded("server", own_port));
    INFO(server.output());
    await_line(server, "listening");
    check_cat_is_echoed(address());
    CHECK(await(server) == 0);
    CHECK(server.line_after("carried by ") == "a library");
}

TEST_CASE_FIXTURE(RsocketsRig, "without librspreload, the socket program says that it is on TCP") {
    const std::string program = built(socket_program_path);
    Child server({program, "server", host, own_port});
    await_line(server, "listening");
    const Child client({program, "client", host, own_port});
    CHECK(await_line(server, "carried by ") == "the kernel");
}

TEST_SUITE_END();
