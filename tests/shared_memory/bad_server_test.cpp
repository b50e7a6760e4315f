// The library is the client, and the test plays its server byte by byte.

#include "shared_memory/raw_side.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace test;

namespace {

constexpr int all_seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

File make_file(std::size_t size, int seals, unsigned flags = 0) {
    File file(memfd_create("uvrdma", MFD_CLOEXEC | MFD_ALLOW_SEALING | flags));
    REQUIRE(ftruncate(file.get(), static_cast<off_t>(size)) == 0);
    REQUIRE(fcntl(file.get(), F_ADD_SEALS, seals) == 0);
    return file;
}

/// A server that has heard a client's request.
struct AskedServer : LocalRig {
    explicit AskedServer(std::chrono::milliseconds timeout = 60s) : talk(*this, 0) {
        const auto on_connect = [this](const Error& error, const Endpoint& server) { result = {error, server}; };
        client_session->connect(talk.address(), on_connect, {.timeout = timeout});
        talk.accept();
        talk.take_mpa_frame();
        talk.put(wire::mpa_reply(0, 1, offering_hello()));
        CHECK(talk.hear(1).ends_with(" 127.0.0.1 " + talk.address().substr(10)));
    }

    void invite() {
        const File listener = listen_locally(id);
        talk.say(2, id + clients_token + token);
        int caller = -1;
        poll_until([&] { return (caller = accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0; });
        socket = File(caller);
        CHECK(take_packet(*this, socket).bytes == clients_token);
    }

    void offer(const File& file) {
        invite();
        put_packet(socket, token, {file.get()});
    }

    const Dialled& await_result() {
        run_until([&] { return result.has_value(); });
        return *result;
    }

    void check_stays(const std::string& cause) {
        const std::string told = talk.hear(4);
        CHECK_MESSAGE(contains(told, cause), told);
        CHECK_SUCCESS(await_result().error);
        CHECK_FALSE(result->endpoint.shares_memory());
        CHECK(contains(result->endpoint.fallback_reason(), cause));
        CHECK(talk.take_segment().substr(18) == std::string(8, '\0')); // its first frame
        socket = File();
        await_no_traces();
    }

    const std::string id = pattern(16, 1);
    const std::string clients_token = pattern(16, 2);
    const std::string token = pattern(16, 3);
    RawTalk talk;
    File socket;
    std::optional<Dialled> result;
};

} // namespace

TEST_CASE_FIXTURE(AskedServer, "a client takes a sealed file, and opens only when the server has moved too") {
    offer(make_file(rings_size, all_seals));
    talk.hear(3);
    talk.reset();
    run_for(50ms);
    CHECK_FALSE(result.has_value());
    SUBCASE("it moves") {
        put_packet(socket, "!");
        CHECK(await_result().endpoint.shares_memory());
    }
    SUBCASE("it dies") {
        socket = File();
        check_error(await_result().error, std::errc::connection_reset, {"during the handshake"});
        await_no_traces();
    }
}

TEST_CASE_FIXTURE(AskedServer, "a client stays on TCP rather than map a file that could harm it") {
    SUBCASE("one that can shrink") {
        offer(make_file(rings_size, F_SEAL_GROW | F_SEAL_SEAL));
        check_stays("not sealed");
    }
    SUBCASE("a short one") {
        offer(make_file(rings_size - 4096, all_seals));
        check_stays("wrong size");
    }
    SUBCASE("one that cannot be written") {
        offer(make_file(rings_size, all_seals | F_SEAL_WRITE));
        check_stays("mmap");
    }
    SUBCASE("one of huge pages") {
        offer(make_file(rings_size, all_seals, MFD_HUGETLB));
        check_stays("not in ordinary memory");
    }
    SUBCASE("a device") {
        offer(File(open("/dev/zero", O_RDWR | O_CLOEXEC)));
        check_stays("not sealed");
    }
    SUBCASE("two files") {
        invite();
        put_packet(socket, token, {make_file(rings_size, all_seals).get(), make_file(rings_size, all_seals).get()});
        check_stays("more than one file");
    }
    SUBCASE("one from a stranger, who can only repeat the client's token") {
        invite();
        put_packet(socket, clients_token, {make_file(rings_size, all_seals).get()});
        check_stays("is not the server");
    }
}

TEST_CASE_FIXTURE(AskedServer, "a client stays on TCP if it cannot get the file") {
    SUBCASE("the socket is in another network") {
        talk.say(2, id + clients_token + token);
        check_stays("connecting to the server's Unix socket");
    }
    SUBCASE("the invitation is short") {
        talk.say(2, id);
        check_stays("malformed invitation");
    }
    SUBCASE("the server gives a reason") {
        invite();
        put_packet(socket, token + "not \a today");
        check_stays("not ? today");
    }
}

TEST_CASE("a move that stalls gives way, and the connect succeeds on TCP") {
    std::chrono::milliseconds timeout = 60s;
    SUBCASE("after a second") {}
    SUBCASE("or at the timeout of connect, if that comes first") {
        timeout = 800ms;
    }
    AskedServer server(timeout);
    server.invite();
    server.check_stays("slow");
}

TEST_CASE("a server that stops answering on TCP during a move is a timeout") {
    AskedServer server(2s);
    check_error(server.await_result().error, std::errc::timed_out);
    server.await_no_traces();
}
