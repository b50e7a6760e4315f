#include "target.hpp"

#include "log.hpp"

namespace nvme {
namespace {

/// What NVMe's RDMA transport lets a target say when it turns a connection away.
enum class Rejection : std::uint16_t {
    invalid_length = 1,
    invalid_format = 2,
    invalid_queue_id = 3,
    invalid_queue_size = 4,
    no_resources = 6,
};

/// The size of the private data of a request, and of an acceptance.
constexpr std::size_t handshake_size = 32;

/// The private data of a request is a row of 16-bit fields.
enum class RequestField : std::size_t { format = 0, queue_id = 2, queue_size_less_one = 6 };

std::uint16_t field_of(const std::string& request, RequestField field) {
    return load<std::uint16_t>(std::as_bytes(std::span(request)), static_cast<std::size_t>(field));
}

std::optional<Rejection> find_fault(const std::string& request) {
    if (request.size() < handshake_size) return Rejection::invalid_length; // InfiniBand and RoCE make it longer
    if (field_of(request, RequestField::format) != 0) return Rejection::invalid_format;
    if (field_of(request, RequestField::queue_id) > max_io_queues) return Rejection::invalid_queue_id;
    if (field_of(request, RequestField::queue_size_less_one) >= max_queue_size) return Rejection::invalid_queue_size;
    return std::nullopt;
}

/// An acceptance and a rejection both have the format 0, one number, and then zeros.
std::string make_answer(std::size_t size, std::uint16_t number) {
    std::string answer(size, '\0');
    store(std::as_writable_bytes(std::span(answer)), 2, number);
    return answer;
}

} // namespace

Target::Target(uv_loop_t* loop, Disk& disk, std::string_view address) : session_(loop), subsystem_{session_, disk} {
    const uvrdma::Options options{
        .protocol = uvrdma::Protocol::plain,
        .max_handshakes = max_handshakes,
        .receive_size = max_capsule_size,
        .receive_count = max_queue_size,
    };
    const auto on_endpoint = [this](const uvrdma::Endpoint& host) { add_queue(host); };
    session_.on_log([](std::string_view line) { log_line(std::string(line)); });
    listener_ = session_.listen(address, on_endpoint, options);
    listener_.on_request([this](const uvrdma::Request& request) { answer(request); });

    constexpr std::uint64_t interval_ms = std::chrono::milliseconds(deadline_interval).count();
    const uv_timer_cb on_tick = [](uv_timer_t* timer) { static_cast<Target*>(timer->data)->check_deadlines(); };
    uv_timer_init(loop, &deadline_timer_);
    deadline_timer_.data = this;
    uv_timer_start(&deadline_timer_, on_tick, interval_ms, interval_ms);
}

void Target::answer(const uvrdma::Request& request) {
    const auto rejection = is_full() ? Rejection::no_resources : find_fault(request.private_data());
    if (!rejection) {
        request.accept(make_answer(handshake_size, max_queue_size));
        return;
    }
    const auto code = static_cast<std::uint16_t>(*rejection);
    log_line("rejected " + request.peer_address() + " with NVMe's RDMA status " + std::to_string(code));
    request.reject(make_answer(4, code));
}

void Target::add_queue(const uvrdma::Endpoint& host) {
    // Several handshakes may have been accepted for the last place.
    if (is_full()) throw uvrdma::Error(std::errc::no_buffer_space, "there are too many connections");
    const auto queue = std::make_shared<Queue>(subsystem_, host, field_of(host.private_data(), RequestField::queue_id));
    queues_.push_back(queue);
    queue->start();
}

bool Target::is_full() {
    std::erase_if(queues_, [](const std::weak_ptr<Queue>& queue) { return queue.expired(); });
    return queues_.size() >= max_connections;
}

void Target::check_deadlines() {
    for (const std::weak_ptr<Queue>& entry : queues_) {
        if (const auto queue = entry.lock()) queue->check_deadline();
    }
}

void Target::stop() {
    // A graceful close would wait for hosts that have stopped reading.
    for (const std::weak_ptr<Queue>& entry : queues_) {
        if (const auto queue = entry.lock()) queue->host().abort();
    }
    session_.close();
    uv_close(reinterpret_cast<uv_handle_t*>(&deadline_timer_), nullptr);
}

} // namespace nvme
