// The other process of a test.
//
//   peer serve|call ADDRESS ROLE
//
//   echo    returns each message, but answers "key?" with the key to 1 MiB
//   calls   returns the request of each call
//   flood   sends the key to 1 MiB, then messages for ever, and drops what it gets; "die" makes it kill itself
//   source  sends 1 GiB (32 MiB on verbs) in numbered messages, waits for their callbacks, and closes
//   sink    takes nothing for 10 s, and then checks the numbered messages
//
// TEST_SECRET gives its session a secret.

#include "support/data.hpp"
#ifndef _WIN32
#include "support/process.hpp"
#endif

#include <csignal>
#include <iostream>
#include <uvrdma/calls.hpp>
#include <uvrdma/uvrdma.hpp>

using namespace test;
using namespace uvrdma;
using namespace std::chrono_literals;

namespace {

std::size_t size_of_message(std::size_t number) {
    return number % 2 == 0 ? MiB : number % 5000;
}

std::optional<std::string> secret_from_environment() {
    const char* secret = std::getenv("TEST_SECRET");
    return secret && *secret != '\0' ? std::optional<std::string>(secret) : std::nullopt;
}

class Peer {
public:
    // A hundred busy connections can keep an emulated device from answering a probe for seconds.
    explicit Peer(std::string role)
        : session(uv_default_loop(), {.keep_alive_timeout = role == "echo" || role == "calls" ? 60s : 4s,
                                      .secret = secret_from_environment()}),
          role_(std::move(role)) {}

    void start(const Endpoint& other) {
        if (role_ == "echo") {
            echo(other);
            return;
        }
        if (role_ == "calls") {
            Calls(other, {.max_size = 32 * MiB}).serve([](const Call& call) { call.reply(std::move(call.request())); });
            return;
        }
        other.on_close([this](const Error& error) { report(error); });
        if (role_ == "sink") {
            take_after_a_pause(other);
            return;
        }
        other.recv([](Buffer message) {
            if (message.text() == "die") uv_kill(uv_os_getpid(), SIGKILL);
        });
        if (role_ == "flood") other.send(region_.key(other).to_bytes());
        if (role_ == "source") total_ = other.transport() == Transport::verbs ? 64 : 2048;
        for (int depth = 0; depth < 8; ++depth) send_next(other);
    }

    Session session;

private:
    void echo(const Endpoint& other) {
        other.recv([this, other](Buffer message) {
            if (message.text() == "key?") {
                other.send(region_.key(other));
            } else {
                other.send(std::move(message), [](const Error&) {});
            }
        });
        other.on_close([](const Error& error) {
            if (error) std::cout << "ended " << error.message() << std::endl;
        });
    }

    void send_next(const Endpoint& other) {
        if (count_ == total_) {
            other.close();
            return;
        }
        other.send(pattern(size_of_message(count_), count_), [this, other](const Error& error) {
            if (!error) send_next(other);
        });
        ++count_;
    }

    void take_after_a_pause(const Endpoint& other) {
        other.recv([this](Buffer message) {
            if (message.size() == size_of_message(count_) && is_pattern(message, count_)) ++count_;
        });
        other.pause();
        paused_ = other;
        timer_.data = &paused_;
        uv_timer_init(uv_default_loop(), &timer_);
        uv_timer_start(
            &timer_, [](uv_timer_t* timer) { static_cast<Endpoint*>(timer->data)->resume(); }, 10'000, 0);
    }

    void report(const Error& error) const {
#ifndef _WIN32
        std::cout << "peak KiB " << status_of("VmHWM") << '\n';
#endif
        std::cout << "messages " << count_ << "\nended " << (error ? error.message() : "cleanly") << std::endl;
    }

    std::string role_;
    std::string memory_ = std::string(MiB, '.');
    Region region_ = session.expose(memory_, Access::read_write);
    std::size_t count_ = 0;
    std::size_t total_ = SIZE_MAX;
    Endpoint paused_;
    uv_timer_t timer_{};
};

} // namespace

int main(int argc, char** argv) try {
    if (argc != 4) return 2;

#ifndef _WIN32
    allow_most_descriptors();
#endif

    Peer peer(argv[3]);
    peer.session.on_log([](std::string_view line) { std::cout << "log: " << line << std::endl; });
    Options options{.timeout = 60s};
    if (std::getenv("TEST_CRC")) options.crc = true;
    if (std::string_view(argv[1]) == "serve") {
        const Listener listener = peer.session.listen(
            argv[2], [&](const Endpoint& other) { peer.start(other); }, options);
        std::cout << "listening on " << listener.address() << std::endl;
    } else {
        const auto on_connect = [&](const Error& error, const Endpoint& other) {
            if (error) {
                std::cout << "ended " << error.message() << std::endl;
                return;
            }
            peer.start(other);
        };
        peer.session.connect(argv[2], on_connect, options);
    }
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
} catch (const Error& error) {
    std::cout << "ended " << error.message() << std::endl;
    return 1;
}
