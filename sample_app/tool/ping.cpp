#include "program.hpp"
#include "quantities.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>

namespace tool {
namespace {

constexpr const char* usage = R"(usage: uvrdma ping ADDRESS [--count N]
       uvrdma ping --listen ADDRESS

Connects to any listener that speaks the framed protocol, and times round trips. It sends no message.)";

class Pinger {
public:
    Pinger(Program& program, Endpoint peer, std::size_t count, std::chrono::milliseconds patience)
        : program_(program), peer_(std::move(peer)), left_(count), patience_(patience) {
        std::cout << "connected to " << peer_.peer_address() << " over " << to_string(peer_.transport());
        const std::string detail = peer_.device() + peer_.fallback_reason();
        std::cout << (detail.empty() ? "" : " (" + detail + ")") << std::endl;
        uv_timer_init(Program::loop(), &timer_);
        timer_.data = this;
        ping();
    }

private:
    void ping() {
        const auto give_up = [](uv_timer_t* timer) {
            auto& self = *static_cast<Pinger*>(timer->data);
            self.program_.finish({std::errc::timed_out, self.peer_.peer_address() + " does not answer"});
        };
        uv_timer_start(&timer_, give_up, static_cast<std::uint64_t>(patience_.count()), 0);
        peer_.flush([this, began = uv_hrtime()](const Error& error) {
            if (error) return program_.finish(error);
            std::cout << "round trip: " << std::fixed << std::setprecision(1)
                      << static_cast<double>(uv_hrtime() - began) / 1e3 << " us" << std::endl;
            if (--left_ > 0) return ping();
            program_.session.close([this] { program_.finish(); });
        });
    }

    Program& program_;
    Endpoint peer_;
    std::size_t left_;
    std::chrono::milliseconds patience_;
    uv_timer_t timer_{};
};

} // namespace

int ping(std::span<char*> words) {
    Options options;
    bool listens = false;
    std::size_t count = 4;
    const std::vector<Flag> flags{toggle("listen", "be a peer to ping", listens),
                                  {"count", "N", "round trips (4)", [&](const std::string& text) {
                                       if ((count = parse_count(text)) == 0) throw UsageError("it must be at least 1");
                                   }}};
    const std::string address = parse({usage, 1, 1, with_connection_flags(options, flags)}, words).front();

    Program program;
    std::optional<Pinger> pinger;
    const auto start = [&](const Error& error, const Endpoint& peer) {
        error ? program.finish(error) : void(pinger.emplace(program, peer, count, options.timeout));
    };
    if (listens) {
        program.announce(program.session
                             .listen(
                                 address, [](const Endpoint& peer) { peer.recv([](Buffer) {}); }, options)
                             .address());
    } else {
        program.session.connect(address, start, options);
    }
    return program.run();
}

} // namespace tool
