// The empty writes with which a client on an iWARP adapter wakes a server that has overlooked its first bytes.

#include "devices/lab.hpp"
#include "support/wire.hpp"

#include <arpa/inet.h>
#include <unistd.h>

using namespace test;

namespace {

/// A plain client on siw. Its server is a TCP socket, which shows every byte.
class NudgingRig : public LabRig {
public:
    NudgingRig() {
        client_options.protocol = Protocol::plain;
        const auto on_connected = [this](const Error& error, const Endpoint& peer) {
            REQUIRE_MESSAGE(!error, error);
            connected.emplace_back(peer).collect();
        };
        client_session->connect(iwarp.host + ":" + std::to_string(listen_on_tcp()), on_connected, client_options);
        poll_until([&] {
            socket_ = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
            return socket_ >= 0;
        });
        answer_request();
        run_until([&] { return !connected.empty(); });
    }
    NudgingRig(const NudgingRig&) = delete;
    ~NudgingRig() {
        close(socket_);
        close(listener_);
    }

    void put(const std::string& bytes) const {
        REQUIRE(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
    }

    /// All that the client has sent behind its request.
    const std::string& heard() {
        std::array<char, 256> bytes{};
        const ssize_t size = recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT);
        if (size > 0) heard_.append(bytes.data(), static_cast<std::size_t>(size));
        return heard_;
    }

    const std::string greeting = wire::fpdu(wire::untagged({}, "ahoy"), false);
    const std::string nudge = wire::fpdu(wire::tagged(wire::write, 1, 0, ""), false);

private:
    std::uint16_t listen_on_tcp() const {
        sockaddr_in address{AF_INET, 0, {inet_addr(iwarp.host.c_str())}, {}};
        socklen_t size = sizeof address;
        REQUIRE(bind(listener_, reinterpret_cast<sockaddr*>(&address), size) == 0);
        REQUIRE(::listen(listener_, 1) == 0);
        REQUIRE(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size) == 0);
        return ntohs(address.sin_port);
    }

    void answer_request() {
        constexpr unsigned has_read_depths = 0x10; // RFC 6581, section 6
        const std::string reply = wire::mpa_reply(has_read_depths, 2, wire::number(1, 2) + wire::number(1, 2));
        poll_until([&] { return heard().size() >= reply.size(); }); // the request is just as long
        heard_.clear();
        put(reply);
    }

    int listener_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int socket_ = -1;
    std::string heard_;
};

} // namespace

TEST_CASE_FIXTURE(NudgingRig, "four empty writes follow the first message to a silent server, and none comes before") {
    run_for(200ms);
    CHECK(heard().empty());
    connected.front().send(std::string("ahoy"));
    const std::string expected = greeting + nudge + nudge + nudge + nudge;
    poll_until([&] { return heard().size() >= expected.size(); });
    run_for(200ms);
    CHECK(heard() == expected);
}

TEST_CASE_FIXTURE(NudgingRig, "a server that has been heard gets no empty write") {
    put(greeting);
    await_messages(connected.front(), 1);
    connected.front().send(std::string("ahoy"));
    poll_until([&] { return heard().size() >= greeting.size(); });
    run_for(300ms);
    CHECK(heard() == greeting);
}
