// Keeps a connection to an echo_server, whatever happens to it, and has a line echoed every half second.
#include <algorithm>
#include <iostream>
#include <uvrdma/uvrdma.hpp>

namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds time_between_lines = 500ms;
constexpr std::chrono::milliseconds first_retry_delay = 100ms;
constexpr std::chrono::milliseconds longest_retry_delay = 5s;

class Client {
public:
    Client(uv_loop_t* loop, std::string address)
        : session_(loop, {.keep_alive_timeout = 5s}), address_(std::move(address)) {
        uv_timer_init(loop, &timer_);
        timer_.data = this;
        connect();
    }

private:
    void connect() {
        session_.connect(address_, [this](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
            if (error) {
                retry_later(error);
                return;
            }
            on_connected(server);
        });
    }

    void on_connected(const uvrdma::Endpoint& server) {
        std::cout << "connected over " << to_string(server.transport()) << std::endl;
        server_ = server;
        server.on_close([this](const uvrdma::Error& error) {
            server_.reset();
            retry_later(error);
        });
        server.recv([this](uvrdma::Buffer reply) {
            std::cout << reply.text() << std::endl;
            ++lines_echoed_; // only now, so that a line that was lost in a failure is sent again
            retry_delay_ = first_retry_delay;
            start_timer(time_between_lines);
        });
        send_line();
    }

    void send_line() { server_->send("line " + std::to_string(lines_echoed_ + 1)); }

    void retry_later(const uvrdma::Error& error) {
        if (error == std::errc::invalid_argument) { // no retry can cure a bad address
            std::cerr << error.message() << '\n';
            return;
        }
        const std::string cause = error ? error.message() : "the server closed";
        std::cout << cause << "; trying again" << std::endl;
        start_timer(retry_delay_);
        retry_delay_ = std::min(2 * retry_delay_, longest_retry_delay);
    }

    void start_timer(std::chrono::milliseconds delay) {
        uv_timer_start(&timer_, on_timer, static_cast<std::uint64_t>(delay.count()), 0);
    }

    static void on_timer(uv_timer_t* timer) {
        auto* client = static_cast<Client*>(timer->data);
        if (client->server_) {
            client->send_line();
        } else {
            client->connect();
        }
    }

    uvrdma::Session session_;
    std::string address_;
    std::optional<uvrdma::Endpoint> server_; ///< Empty between connections.
    uv_timer_t timer_{};
    std::chrono::milliseconds retry_delay_ = first_retry_delay;
    std::size_t lines_echoed_ = 0;
};

} // namespace

int main(int argc, char** argv) {
    if (argc != 2) {
        std::cerr << "usage: reconnect_client ADDRESS\n";
        return 1;
    }
    Client client(uv_default_loop(), argv[1]);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT); // returns only after an error that no retry can cure
    return 1;
}
