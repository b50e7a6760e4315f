#include "bench_protocol.hpp"

namespace tool {

namespace {

class Served {
public:
    Served(Session& session, const Endpoint& client, const BenchCase& its_case) : client_(client), case_(its_case) {
        if (case_.verb == Verb::send) return;
        memory_ = session.allocate(case_.size);
        fill_payload(memory_.bytes(), case_.verb == Verb::read ? 0 : 1);
        region_ = session.expose(memory_, Access::read_write);
        client.send(region_.key(client).to_bytes());
    }

    void on_message(Buffer message) {
        if (message.empty()) {
            if (case_.verifies && case_.verb == Verb::write && !is_payload(memory_, 0)) ++faults_;
            return client_.send(std::to_string(faults_));
        }
        if (case_.verifies && (message.size() != case_.size || !is_payload(message, received_++))) ++faults_;
        if (case_.is_latency) client_.send(std::move(message));
    }

private:
    Endpoint client_;
    BenchCase case_;
    Buffer memory_;
    Region region_;
    std::uint64_t received_ = 0;
    std::uint64_t faults_ = 0;
};

} // namespace

void serve_bench(Program& program, const std::string& address, const Options& options) {
    const auto serve = [&program](const Endpoint& client) {
        auto served = std::make_unique<Served>(program.session, client, *BenchCase::decode(client.private_data()));
        client.recv([served = std::move(served)](Buffer message) { served->on_message(std::move(message)); });
    };
    const Listener listener = program.session.listen(address, serve, options);
    listener.on_request([](const Request& request) {
        BenchCase::decode(request.private_data()) ? request.accept() : request.reject("this is uvrdma bench");
    });
    program.announce(listener.address());
}

} // namespace tool
