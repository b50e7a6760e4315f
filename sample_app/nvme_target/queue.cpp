#include "queue.hpp"

#include "commands.hpp"
#include "log.hpp"

namespace nvme {
namespace {

using Clock = std::chrono::steady_clock;

void run_command(const ExchangePtr& exchange) {
    constexpr std::uint8_t fabrics_opcode = 0x7f;
    const Queue& queue = exchange->queue();
    exchange->command().check_form();
    if (exchange->command().opcode() == fabrics_opcode) {
        run_fabrics_command(exchange);
        return;
    }
    require(queue.controller() && queue.controller()->is_enabled(), Status::out_of_sequence);
    if (queue.is_admin_queue()) {
        run_admin_command(exchange);
    } else {
        run_io_command(exchange);
    }
}

} // namespace

Queue::Queue(Subsystem& subsystem, uvrdma::Endpoint host, std::uint16_t id)
    : subsystem_(subsystem), host_(std::move(host)), id_(id), deadline_(Clock::now() + connect_timeout) {
    // An adapter locks such a buffer from its first large transfer, and only while locked memory is plentiful.
    for (std::size_t index = 0; index < max_running_commands; ++index) {
        idle_buffers_.push_back(subsystem_.session.allocate(max_transfer_size));
    }
}

void Queue::start() {
    host_.recv([self = shared_from_this()](const uvrdma::Buffer& capsule) { self->on_capsule(capsule); });
    host_.on_close([self = shared_from_this()](const uvrdma::Error& error) { self->on_close(error); });
}

void Queue::on_capsule(const uvrdma::Buffer& capsule) {
    if (!host_.is_open()) return;
    head_ = static_cast<std::uint16_t>((head_ + 1) % size_);
    const auto exchange = std::make_shared<Exchange>(shared_from_this(), Command(capsule.bytes()));
    exchange->attempt(run_command);
}

void Queue::on_close(const uvrdma::Error& error) {
    const bool is_own_doing = error == std::errc::connection_aborted;
    if (error && !is_own_doing) log_line("queue " + std::to_string(id_) + ": " + error.message());
    if (!controller_ || !is_admin_queue()) return;
    controller_->end_io_queues();
    log_line("controller " + std::to_string(controller_->id()) + " has ended");
}

void Queue::join(std::shared_ptr<Controller> controller, std::uint16_t size,
                 std::chrono::milliseconds keep_alive_timeout) {
    controller_ = std::move(controller);
    size_ = size;
    head_ = static_cast<std::uint16_t>(head_ % size_);
    keep_alive_timeout_ = keep_alive_timeout;
    deadline_.reset();
    note_keep_alive();
}

// On an adapter, the plain protocol does not notice a dead host by itself.
void Queue::note_keep_alive() {
    if (keep_alive_timeout_.count() == 0) return;
    deadline_ = Clock::now() + 2 * keep_alive_timeout_; // twice, so that a busy machine does not cost a host its disk
}

void Queue::check_deadline() {
    if (!deadline_ || Clock::now() < *deadline_ || !host_.is_open()) return;
    log_line(host_.peer_address() + " sent no " + (controller_ ? "Keep Alive" : "Connect") + " command in time");
    host_.abort();
}

// During a pause, the library ends the connection of a host that has more than `receive_count` commands waiting.
uvrdma::Buffer Queue::lend_buffer() {
    uvrdma::Buffer buffer = std::move(idle_buffers_.back());
    idle_buffers_.pop_back();
    if (idle_buffers_.empty()) host_.pause();
    return buffer;
}

void Queue::take_back(uvrdma::Buffer buffer) {
    if (idle_buffers_.empty()) host_.resume();
    idle_buffers_.push_back(std::move(buffer));
}

} // namespace nvme
