#include "look_up.hpp"
#include "relay.hpp"

namespace tool {
namespace {

using detail::Address;

constexpr const char* usage = R"(usage: uvrdma forward --from-tcp TCP_ADDRESS ADDRESS
       uvrdma forward --to-tcp ADDRESS TCP_ADDRESS

Carries TCP connections over RDMA. Each form listens on its first address and connects to its second:
run --from-tcp beside the clients, and --to-tcp beside the server.)";

void carry(const Endpoint& peer, const ChannelPtr& socket) {
    relay(peer, {socket, socket}, [](const Error& error) {
        if (error) warn(error.message());
    });
}

struct TcpTarget {
    std::string name;
    std::vector<Address> addresses;

    void serve(const Endpoint& peer, std::size_t index = 0) const {
        connect_tcp(addresses[index].get(), name, [this, peer, index](const Error& error, const ChannelPtr& socket) {
            if (!error) return carry(peer, socket);
            if (index + 1 < addresses.size()) return serve(peer, index + 1);
            warn(error.message());
            peer.abort();
        });
    }
};

class TcpDoor {
public:
    TcpDoor(Program& program, const std::string& name, std::string target, Options options)
        : program_(program), target_(std::move(target)), options_(std::move(options)) {
        uv_tcp_init(Program::loop(), &socket_);
        socket_.data = this;
        const auto on_caller = [](uv_stream_t* own, int status) { static_cast<TcpDoor*>(own->data)->serve(status); };
        int status = 0;
        for (const Address& address : look_up(name)) {
            if ((status = uv_tcp_bind(&socket_, address.get(), 0)) != UV_EAFNOSUPPORT) break;
        }
        if (status == 0) status = uv_listen(stream(), SOMAXCONN, on_caller);
        if (status < 0) throw uv_error(status, "listen on " + name);
    }

    std::string address() const {
        Address bound;
        int size = sizeof bound;
        uv_tcp_getsockname(&socket_, bound.get(), &size);
        return bound.to_string();
    }

private:
    uv_stream_t* stream() { return reinterpret_cast<uv_stream_t*>(&socket_); }

    void serve(int status) try {
        if (status < 0) throw uv_error(status, "accept");
        const auto on_connect = [socket = accept_tcp(stream())](const Error& error, const Endpoint& peer) {
            if (!error) return carry(peer, socket);
            warn(error.message());
            socket->close(true);
        };
        program_.session.connect(target_, on_connect, options_);
    } catch (const Error& error) {
        warn(error.message());
    }

    Program& program_;
    std::string target_;
    Options options_;
    uv_tcp_t socket_{};
};

} // namespace

int forward(std::span<char*> words) {
    Options options;
    bool from_tcp = false;
    bool to_tcp = false;
    const std::vector<Flag> flags{
        toggle("from-tcp", "take TCP clients, and connect to a --to-tcp", from_tcp),
        toggle("to-tcp", "take what a --from-tcp brings, and connect to a TCP server", to_tcp)};
    const std::vector<std::string> addresses = parse({usage, 2, 2, with_connection_flags(options, flags)}, words);
    if (from_tcp == to_tcp) throw UsageError("give one of --from-tcp and --to-tcp");
    const auto [host, port] = detail::parse_address(addresses[1]);
    if (host.empty() || port == 0) throw UsageError("the second address needs a host and a port");

    Program program;
    if (from_tcp) {
        const TcpDoor door(program, addresses[0], addresses[1], options);
        program.announce(door.address());
        return program.run();
    }
    const TcpTarget target{addresses[1], look_up(addresses[1])};
    program.announce(program.session
                         .listen(
                             addresses[0], [&](const Endpoint& peer) { target.serve(peer); }, options)
                         .address());
    return program.run();
}

} // namespace tool
