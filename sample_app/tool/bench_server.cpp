#include "bench_protocol.hpp"

namespace tool {
namespace {

/// The server's side of one connection.
class ClientHandler {
public:
    ClientHandler(Session& session, const Endpoint& client, const BenchCase& bench_case)
        : client_(client), case_(bench_case) {
        if (case_.operation == Operation::send) return;
        memory_ = session.allocate(case_.size);
        // The client reads or writes payload 0. Memory for writes starts as another one, so that a lost write shows.
        fill_payload(memory_.bytes(), case_.operation == Operation::read ? 0 : 1);
        region_ = session.expose(memory_, Access::read_write);
        client.send(region_.key(client).to_bytes());
    }

    void on_message(Buffer message) {
        if (message.empty()) {
            send_fault_count();
            return;
        }
        if (case_.verifies) verify_message(message);
        if (case_.is_latency) client_.send(std::move(message));
    }

private:
    void send_fault_count() {
        if (case_.verifies && case_.operation == Operation::write && !is_payload(memory_, 0)) ++faults_;
        client_.send(std::to_string(faults_));
    }

    void verify_message(const Buffer& message) {
        if (message.size() != case_.size || !is_payload(message, messages_verified_)) ++faults_;
        ++messages_verified_;
    }

    Endpoint client_;
    BenchCase case_;
    Buffer memory_;
    Region region_;
    std::uint64_t messages_verified_ = 0;
    std::uint64_t faults_ = 0;
};

void accept_only_bench_clients(const Request& request) {
    if (BenchCase::decode(request.private_data())) {
        request.accept();
    } else {
        request.reject("this is uvrdma bench");
    }
}

} // namespace

void serve_bench(Program& program, const std::string& address, const Options& options) {
    const auto on_client = [&program](const Endpoint& client) {
        const BenchCase bench_case = *BenchCase::decode(client.private_data());
        auto handler = std::make_unique<ClientHandler>(program.session, client, bench_case);
        client.recv([handler = std::move(handler)](Buffer message) { handler->on_message(std::move(message)); });
    };
    const Listener listener = program.session.listen(address, on_client, options);
    listener.on_request(accept_only_bench_clients);
    program.announce_server(listener.address());
}

} // namespace tool
