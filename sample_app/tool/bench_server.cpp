#include "bench_protocol.hpp"

#include <algorithm>

namespace tool {
namespace {

/// Half of the memory that this process can have, but enough for one connection of any size.
std::uint64_t find_memory_limit() {
    std::uint64_t memory = uv_get_total_memory();
    const std::uint64_t constrained = uv_get_constrained_memory();
    if (constrained != 0) memory = std::min(memory, constrained);
    return std::max(memory / 2, max_bench_size);
}

/// How many bytes further connections may ask for. The handlers share it, since they can outlive the listener.
using MemoryLeft = std::shared_ptr<std::uint64_t>;

/// The server's side of one connection. The endpoint's callbacks own it.
class ClientHandler : public std::enable_shared_from_this<ClientHandler> {
public:
    ClientHandler(Endpoint client, const BenchRequest& request, MemoryLeft memory_left)
        : client_(std::move(client)), request_(request), memory_left_(std::move(memory_left)) {
        if (request_.size > *memory_left_) {
            throw Error(std::errc::not_enough_memory, std::string(memory_limit_rejection));
        }
        *memory_left_ -= request_.size;
    }
    ClientHandler(const ClientHandler&) = delete;
    ClientHandler& operator=(const ClientHandler&) = delete;
    ~ClientHandler() { *memory_left_ += request_.size; }

    void start(Session& session) {
        if (request_.receives_in_place) {
            receive_in_place(session);
            return;
        }
        if (request_.operation != Operation::send) expose_memory(session);
        client_.recv([self = shared_from_this()](Buffer message) {
            self->handle_message(message);
            if (self->needs_echo(message)) self->client_.send(std::move(message));
        });
    }

private:
    void expose_memory(Session& session) {
        memory_ = session.allocate(request_.size);
        // The client reads or writes payload 0. Memory for writes starts as another one, so that a lost write shows.
        fill_payload(memory_.bytes(), request_.operation == Operation::read ? 0 : 1);
        region_ = session.expose(memory_, Access::read_write);
        client_.send(region_.key(client_).to_bytes());
    }

    void receive_in_place(Session& session) {
        memory_ = session.allocate(request_.size);
        std::ranges::fill(memory_, std::byte{0});
        const auto place = [self = shared_from_this()](std::size_t) -> std::optional<std::span<std::byte>> {
            if (self->is_echoing_in_place_) return std::nullopt;
            return self->memory_.bytes();
        };
        const auto on_message = [self = shared_from_this()](const Error& error, std::span<std::byte> message) {
            if (error) return;
            self->handle_message(message);
            if (self->needs_echo(message)) self->echo_in_place(message);
        };
        client_.recv_into(place, on_message);
    }

    /// The echo borrows the memory, so the next message has to wait for it.
    void echo_in_place(std::span<std::byte> message) {
        is_echoing_in_place_ = true;
        client_.send(borrow(message), [self = shared_from_this()](const Error& error) {
            if (error) throw Error(error);
            self->is_echoing_in_place_ = false;
            self->client_.resume();
        });
    }

    bool needs_echo(std::span<const std::byte> message) const { return request_.is_latency && !message.empty(); }

    void handle_message(std::span<const std::byte> message) {
        if (message.empty()) {
            send_fault_count();
        } else if (request_.verifies) {
            verify_message(message);
        }
    }

    void send_fault_count() {
        if (request_.verifies && request_.operation == Operation::write && !is_payload(memory_, 0)) ++faults_;
        client_.send(std::to_string(faults_));
    }

    void verify_message(std::span<const std::byte> message) {
        if (message.size() != request_.size || !is_payload(message, messages_verified_)) ++faults_;
        ++messages_verified_;
    }

    Endpoint client_;
    BenchRequest request_;
    MemoryLeft memory_left_;
    Buffer memory_;
    Region region_;
    std::uint64_t messages_verified_ = 0;
    std::uint64_t faults_ = 0;
    bool is_echoing_in_place_ = false;
};

std::string_view objection_to(const Request& client, std::uint64_t memory_left) {
    const std::optional<BenchRequest> request = BenchRequest::decode(client.private_data());
    if (!request) return "the request is malformed";
    return request->size > memory_left ? memory_limit_rejection : "";
}

} // namespace

void serve_bench(Program& program, const std::string& address, const Options& options) {
    const auto memory_left = std::make_shared<std::uint64_t>(find_memory_limit());
    // Several clients may have been accepted for the same memory. The handler of a late one throws, which ends it.
    const auto on_client = [&program, memory_left](const Endpoint& client) {
        announce_encryption(client);
        const BenchRequest request = *BenchRequest::decode(client.private_data());
        std::make_shared<ClientHandler>(client, request, memory_left)->start(program.session);
    };
    const auto find_objection = [memory_left](const Request& client) { return objection_to(client, *memory_left); };
    const Listener listener = listen_for(bench_service, program.session, address, on_client, options, find_objection);
    program.announce_server(listener.address());
}

} // namespace tool
