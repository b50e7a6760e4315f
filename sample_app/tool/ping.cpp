#include "addresses.hpp"
#include "commands.hpp"
#include "program.hpp"
#include "quantities.hpp"
#include "service.hpp"

#include <fmt/format.h>

#include <iostream>

namespace tool {
namespace {

constexpr const char* ping_usage = R"(usage: uvrdma ping ADDRESS [--count N]
       uvrdma ping --listen ADDRESS)";

constexpr const char* ping_description =
    R"(Connects to "uvrdma ping --listen", or to a program of your own that listens with the library, and times round
trips. It sends no message.)";

void print_connection(const Endpoint& peer) {
    std::cout << "connected to " << peer.peer_address() << " over " << to_string(peer.transport());
    if (!peer.device().empty()) std::cout << " (" << peer.device() << ")";
    std::cout << describe_path(peer);
    const std::string fallback = describe_fallback(peer);
    if (!fallback.empty()) std::cout << ". " << fallback;
    std::cout << std::endl;
}

/// Times round trips, one after another, and then finishes the program.
class Pinger {
public:
    Pinger(Program& program, Endpoint peer, std::size_t count, std::chrono::milliseconds timeout)
        : program_(program), peer_(std::move(peer)), round_trips_left_(count), timeout_(timeout) {
        uv_timer_init(Program::loop(), &timer_);
        timer_.data = this;
        start_round_trip();
    }

private:
    void start_round_trip() {
        const auto give_up = [](uv_timer_t* timer) {
            auto& self = *static_cast<Pinger*>(timer->data);
            self.program_.finish({std::errc::timed_out, self.peer_.peer_address() + " does not answer"});
        };
        uv_timer_start(&timer_, give_up, static_cast<std::uint64_t>(timeout_.count()), 0);
        // The peer's library answers a flush, so the program on top of it sees nothing.
        peer_.flush([this, began_ns = uv_hrtime()](const Error& error) { end_round_trip(error, began_ns); });
    }

    void end_round_trip(const Error& error, std::uint64_t began_ns) {
        if (error) {
            program_.finish(error);
            return;
        }
        const double time_us = static_cast<double>(uv_hrtime() - began_ns) / 1e3;
        std::cout << fmt::format("round trip: {:.1f} us", time_us) << std::endl;
        --round_trips_left_;
        if (round_trips_left_ > 0) {
            start_round_trip();
        } else {
            program_.session.close([this] { program_.finish(); });
        }
    }

    Program& program_;
    Endpoint peer_;
    std::size_t round_trips_left_;
    std::chrono::milliseconds timeout_;
    uv_timer_t timer_{};
};

int serve_pings(const std::string& address, const CommandOptions& options) {
    Program program(options.session);
    const auto on_client = [](const Endpoint& peer) {
        announce_encryption(peer);
        // An Error that a callback throws is logged, and aborts the connection.
        peer.recv([address = peer.peer_address()](Buffer) {
            throw Error(std::errc::protocol_error, address + " has sent a message, so it is no uvrdma ping");
        });
    };
    const Listener listener = listen_for(ping_service, program.session, address, on_client, options);
    program.announce_server(listener.address());
    return program.run();
}

int ping_peer(const std::string& address, const CommandOptions& options, std::size_t count) {
    Program program(options.session);
    std::optional<Pinger> pinger;
    const auto on_connect = [&](const Error& error, const Endpoint& peer) {
        if (error) {
            program.finish(error);
            return;
        }
        print_connection(peer);
        pinger.emplace(program, peer, count, options.timeout);
    };
    program.session.connect(address, on_connect, options);
    return program.run();
}

int run_ping(std::span<char*> words) {
    CommandOptions options;
    bool listens = false;
    std::size_t count = 4;
    const auto set_count = [&](const std::string& text) {
        count = parse_count(text);
        if (count == 0) throw UsageError("it must be at least 1");
    };
    const std::vector<Flag> flags{
        switch_flag("listen", "be a peer to ping", listens),
        {"count", "N", "round trips (4)", set_count},
    };
    const auto operands = parse_command_line({ping_command, 1, 1, with_connection_flags(options, flags)}, words);
    const std::string address = read_address(operands.front(), listens ? Side::listening : Side::connecting);

    if (listens) return serve_pings(address, options);
    return ping_peer(address, options, count);
}

} // namespace

const Command ping_command{"ping", "check a peer", ping_usage, ping_description, run_ping};

} // namespace tool
