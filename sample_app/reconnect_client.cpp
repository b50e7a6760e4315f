// Keeps a connection to an echo_server, whatever happens to it, and has a line echoed every half second.
#include <algorithm>
#include <iostream>
#include <uvrdma/uvrdma.hpp>

namespace {

using namespace std::chrono_literals;

class Client {
public:
    Client(uv_loop_t* loop, std::string address)
        : session_(loop, {.keep_alive_timeout = 5s}), address_(std::move(address)) {
        uv_timer_init(loop, &timer_);
        timer_.data = this;
        step();
    }

private:
    void step() {
        if (server_ != uvrdma::Endpoint()) return server_.send("line " + std::to_string(echoed_ + 1));
        session_.connect(address_, [this](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
            error ? retry(error) : use(server);
        });
    }

    void use(const uvrdma::Endpoint& server) {
        std::cout << "connected over " << to_string(server.transport()) << std::endl;
        server_ = server;
        server.on_close([this](const uvrdma::Error& error) {
            server_ = {};
            retry(error);
        });
        server.recv([this](uvrdma::Buffer reply) {
            std::cout << reply.text() << std::endl;
            ++echoed_; // only now, so a line that a failure swallowed is sent again
            backoff_ = first_backoff;
            step_after(500ms);
        });
        step();
    }

    void retry(const uvrdma::Error& error) {
        if (error == std::errc::invalid_argument) return void(std::cerr << error.message() << '\n');
        std::cout << (error ? error.message() : "the server closed") << "; trying again" << std::endl;
        step_after(backoff_);
        backoff_ = std::min<std::chrono::milliseconds>(2 * backoff_, 5s);
    }

    void step_after(std::chrono::milliseconds delay) {
        const auto fire = [](uv_timer_t* timer) { static_cast<Client*>(timer->data)->step(); };
        uv_timer_start(&timer_, fire, static_cast<std::uint64_t>(delay.count()), 0);
    }

    static constexpr auto first_backoff = 100ms;

    uvrdma::Session session_;
    std::string address_;
    uvrdma::Endpoint server_;
    uv_timer_t timer_{};
    std::chrono::milliseconds backoff_ = first_backoff;
    std::size_t echoed_ = 0;
};

} // namespace

int main(int argc, char** argv) {
    if (argc == 2) {
        Client client(uv_default_loop(), argv[1]);
        uv_run(uv_default_loop(), UV_RUN_DEFAULT); // until Ctrl-C, or an error that no retry can cure
    } else {
        std::cerr << "usage: reconnect_client ADDRESS\n";
    }
    return 1;
}
