#include "addresses.hpp"
#include "commands.hpp"
#include "relay.hpp"
#include "service.hpp"

namespace tool {
namespace {

constexpr const char* forward_usage = R"(usage: uvrdma forward --from-tcp TCP_ADDRESS ADDRESS
       uvrdma forward --to-tcp ADDRESS TCP_ADDRESS)";

constexpr const char* forward_description =
    R"(Carries TCP connections over RDMA. Each form listens on its first address and connects to its second:
run --from-tcp beside the clients, and --to-tcp beside the server. A TCP_ADDRESS must have its port.

A shutdown or a reset reaches the other end as such. A reset can discard bytes that are on their way, and one that
follows a shutdown shows only when the other end next sends. Urgent data is left out.
A client that cannot be served, for example for lack of file descriptors, gets a reset.)";

void relay_tcp_connection(const Endpoint& peer, const ChannelPtr& socket) {
    relay(peer, {socket, socket}, [](const Error& error) {
        if (error) warn(error.message());
    });
}

/// The --to-tcp side, which opens a TCP connection for each RDMA connection that arrives.
struct TcpTarget {
    std::string name;
    std::vector<Address> addresses;

    /// Tries the addresses in turn, beginning with the one at `index`.
    void connect_for(const Endpoint& peer, std::size_t index = 0) const {
        connect_tcp(addresses[index].get(), name, [this, peer, index](const Error& error, const ChannelPtr& socket) {
            if (!error) {
                relay_tcp_connection(peer, socket);
            } else if (index + 1 < addresses.size()) {
                connect_for(peer, index + 1);
            } else {
                warn(error.message());
                peer.abort();
            }
        });
    }
};

/// The --from-tcp side, which opens an RDMA connection for each TCP client that arrives.
class TcpListener {
public:
    TcpListener(Program& program, const std::string& name, std::string target, Options options)
        : program_(program), target_(std::move(target)), options_(std::move(options)) {
        options_.private_data = forward_service.protocol;
        uv_tcp_init(Program::loop(), &socket_);
        socket_.data = this;
        const auto on_client = [](uv_stream_t* listener, int status) {
            static_cast<TcpListener*>(listener->data)->serve_client(status);
        };
        int status = 0;
        for (const Address& address : look_up(name)) {
            status = uv_tcp_bind(&socket_, address.get(), 0);
            // A machine without IPv6 gets the next address.
            if (status != UV_EAFNOSUPPORT) break;
        }
        if (status == 0) status = listen_tcp(socket_, on_client);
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

    void serve_client(int status) {
        try {
            if (status < 0) throw uv_error(status, "accept");
            connect_for(accept_tcp(stream()));
        } catch (const Error& error) {
            warn(error.message());
        }
    }

    void connect_for(const ChannelPtr& socket) {
        const auto on_connect = [socket](const Error& failure, const Endpoint& peer) {
            if (const Error error = failure ? failure : insist_on(forward_service, peer)) {
                warn(error.message());
                socket->close(true);
            } else {
                warn_of_fallback(peer);
                announce_encryption(peer);
                relay_tcp_connection(peer, socket);
            }
        };
        program_.session.connect(target_, on_connect, options_);
    }

    Program& program_;
    std::string target_;
    Options options_;
    uv_tcp_t socket_{};
};

int forward_from_tcp(const std::string& tcp_address, const std::string& peer_address, const CommandOptions& options) {
    Program program(options.session);
    TcpListener listener(program, tcp_address, peer_address, options);
    program.announce_server(listener.address());
    return program.run();
}

int forward_to_tcp(const std::string& own_address, const std::string& tcp_address, const CommandOptions& options) {
    Program program(options.session);
    const TcpTarget target{tcp_address, look_up(tcp_address)};
    const auto on_peer = [&target](const Endpoint& peer) {
        announce_encryption(peer);
        target.connect_for(peer);
    };
    const Listener listener = listen_for(forward_service, program.session, own_address, on_peer, options);
    program.announce_server(listener.address());
    return program.run();
}

/// Without this check, the mistake would show only when the first client arrives.
void refuse_unreachable_target(const std::string& address) {
    const auto [host, port] = parse_address(address);
    if (host.empty() || port == 0) throw UsageError("the second address needs a host and a port");
}

int run_forward(std::span<char*> words) {
    CommandOptions options;
    bool from_tcp = false;
    bool to_tcp = false;
    const std::vector<Flag> flags{
        switch_flag("from-tcp", "take TCP clients, and connect to a --to-tcp", from_tcp),
        switch_flag("to-tcp", "take what a --from-tcp brings, and connect to a TCP server", to_tcp)};
    const auto operands = parse_command_line({forward_command, 2, 2, with_connection_flags(options, flags)}, words);
    if (from_tcp == to_tcp) throw UsageError("give one of --from-tcp and --to-tcp");

    if (from_tcp) {
        const std::string tcp_address = read_tcp_address(operands[0], Side::listening);
        const std::string peer_address = read_address(operands[1], Side::connecting);
        refuse_unreachable_target(peer_address);
        return forward_from_tcp(tcp_address, peer_address, options);
    }
    const std::string own_address = read_address(operands[0], Side::listening);
    const std::string tcp_address = read_tcp_address(operands[1], Side::connecting);
    refuse_unreachable_target(tcp_address);
    return forward_to_tcp(own_address, tcp_address, options);
}

} // namespace

const Command forward_command{"forward", "carry TCP connections over RDMA", forward_usage, forward_description,
                              run_forward};

} // namespace tool
