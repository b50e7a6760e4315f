// Faults of siw that doc/running.md lists, shown with nothing of uvrdma. These tests fail once the kernel is mended.

#include "devices/lab.hpp"
#include "support/bare_verbs.hpp"
#include "support/wire.hpp"

#include <arpa/inet.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

using namespace test;

namespace {

/// Pages of their own, which bare verbs has registered.
class BarePages {
public:
    BarePages(const BareEnd& owner, std::size_t size, char filling) {
        void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(start != MAP_FAILED);
        bytes = {static_cast<char*>(start), size};
        std::memset(start, filling, size);
        mr = ibv_reg_mr(owner.id->pd, start, size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
        REQUIRE(mr != nullptr);
    }
    BarePages(const BarePages&) = delete;
    ~BarePages() {
        if (mr) ibv_dereg_mr(mr);
        munmap(bytes.data(), bytes.size());
    }

    std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(bytes.data()); }
    void deregister() { REQUIRE(ibv_dereg_mr(std::exchange(mr, nullptr)) == 0); }
    /// For a byte that a device may be writing.
    char peek(std::size_t index) const { return std::atomic_ref(bytes[index]).load(); }

    std::span<char> bytes;
    ibv_mr* mr = nullptr;
};

void sleep_until(const std::function<bool()>& done) {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!done()) {
        REQUIRE((std::chrono::steady_clock::now() < deadline));
        std::this_thread::sleep_for(200us);
    }
}

/// An iWARP client on a TCP socket. Unlike a device, it can leave an answer unread, or send too early.
class SocketClient {
public:
    /// Returns once `server` has the request and its queues.
    explicit SocketClient(BareEnd& server) : server_(server) {
        const sockaddr_in address{AF_INET, htons(server.listen(iwarp.host)), {inet_addr(iwarp.host.c_str())}, {}};
        REQUIRE(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
        put(wire::mpa_request(has_read_depths, 2, read_depths_));
        server.take_request();
        server.create_queues();
    }
    SocketClient(const SocketClient&) = delete;
    ~SocketClient() { close(socket_); }

    void get_accepted() const {
        server_.accept({1, 1});
        server_.await(RDMA_CM_EVENT_ESTABLISHED);
        take(wire::mpa_reply(has_read_depths, 2, read_depths_).size());
    }

    /// Returns once the server's TCP has acknowledged the message.
    void send_message(std::uint32_t sequence_number, const std::string& text) const {
        put(wire::fpdu(wire::untagged({.msn = sequence_number}, text), false));
        sleep_until([&] { return queued(TIOCOUTQ) == 0; });
    }

    /// Returns once the whole answer waits in the socket. It must fit in one segment.
    void request_read(const BarePages& source) const {
        put(wire::fpdu(wire::reading(1, source.mr->rkey, source.address(), source.bytes.size()), false));
        sleep_until([&] { return queued(FIONREAD) >= header_size + source.bytes.size() + crc_size; });
    }

    std::string take_answer() const {
        const std::string frame = take(queued(FIONREAD));
        return frame.substr(header_size, frame.size() - header_size - crc_size);
    }

private:
    static constexpr unsigned has_read_depths = 0x10; // RFC 6581, section 6
    static constexpr std::size_t header_size = 16;    // MPA's length, and a tagged DDP header
    static constexpr std::size_t crc_size = 4;

    void put(const std::string& bytes) const {
        REQUIRE(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
    }

    std::string take(std::size_t size) const {
        std::string bytes(size, '\0');
        REQUIRE(recv(socket_, bytes.data(), size, MSG_WAITALL) == std::ssize(bytes));
        return bytes;
    }

    std::size_t queued(unsigned long direction) const {
        int size = 0;
        REQUIRE(ioctl(socket_, direction, &size) == 0);
        return static_cast<std::size_t>(size);
    }

    BareEnd& server_;
    std::string read_depths_ = wire::number(1, 2) + wire::number(1, 2);
    int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

struct OvertakenRead {
    ibv_wc_status status;
    char last_byte;
};

/// Deregisters the source of a read that is under way, and then changes its last byte from 'o' to 'n'.
/// Gives nothing if the read was over too soon.
std::optional<OvertakenRead> deregister_under_read(const LabDevice& device) {
    constexpr std::size_t size = 32 * MiB;
    BarePair pair({.host = device.host});
    BarePages source(pair.server, size, 'o');
    const BarePages sink(pair.client, size, '.');
    ibv_sge piece{sink.address(), size, sink.mr->lkey};
    ibv_send_wr read = pair.client.request(IBV_WR_RDMA_READ, 0);
    read.sg_list = &piece;
    BareEnd::aim(read, source.address(), source.mr->rkey);
    REQUIRE(pair.client.post(read) == 0);

    sleep_until([&] { return sink.peek(0) == 'o'; });
    source.deregister();
    source.bytes.back() = 'n';
    const bool was_in_time = sink.peek(size / 2) == '.';
    const ibv_wc_status status = pair.client.next_completion().status;
    if (!was_in_time) return std::nullopt;
    return OvertakenRead{status, sink.bytes.back()};
}

OvertakenRead overtake_a_read(const LabDevice& device) {
    for (int attempt = 0; attempt < 20; ++attempt) {
        if (const std::optional<OvertakenRead> read = deregister_under_read(device)) return *read;
    }
    throw std::runtime_error("every read was over before its source was deregistered");
}

} // namespace

TEST_CASE("on bare verbs, deregistering stops a read that is under way on rxe, but not on siw") {
    const OvertakenRead on_rxe = overtake_a_read(roce);
    CHECK(on_rxe.status != IBV_WC_SUCCESS);
    CHECK(on_rxe.last_byte == '.');

    const OvertakenRead on_siw = overtake_a_read(iwarp);
    CHECK(on_siw.status == IBV_WC_SUCCESS);
    CHECK(on_siw.last_byte == 'n');
}

TEST_CASE("on bare verbs, an answer that siw has sent still changes with its deregistered pages") {
    std::size_t size = 4 * KiB;
    char expected = 'n';
    bool gives_pages_back = false;
    SUBCASE("the owner reuses the pages") {}
    SUBCASE("but not if the owner gives the pages back first") {
        gives_pages_back = true;
        expected = 'o';
    }
    SUBCASE("nor if it is less than a page, which siw copies") {
        size -= 4;
        expected = 'o';
    }
    BareEnd owner;
    const SocketClient reader(owner);
    reader.get_accepted();
    BarePages source(owner, size, 'o');
    reader.request_read(source);

    source.deregister();
    if (gives_pages_back) REQUIRE(madvise(source.bytes.data(), size, MADV_DONTNEED) == 0);
    std::ranges::fill(source.bytes, 'n');
    CHECK((reader.take_answer() == std::string(size, expected)));
}

// A real client sends just after the MPA reply, and siw takes the socket over a moment later still.
// Sending before the reply leaves the same bytes in the same socket, without the race.
TEST_CASE("on bare verbs, a message that arrives before siw has accepted waits for the next one") {
    BareEnd server;
    const SocketClient client(server);
    REQUIRE(server.post_receive() == 0);
    REQUIRE(server.post_receive() == 0);
    client.send_message(1, "first");
    client.get_accepted();

    std::this_thread::sleep_for(500ms);
    ibv_wc completion{};
    REQUIRE(ibv_poll_cq(server.id->qp->recv_cq, 1, &completion) == 0);

    client.send_message(2, "the second");
    CHECK(server.next_completion().byte_len == 5);
    CHECK(server.next_completion().byte_len == 10);
}
