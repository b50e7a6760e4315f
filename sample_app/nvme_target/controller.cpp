#include "controller.hpp"

#include "command.hpp"

namespace nvme {
namespace {

constexpr std::uint32_t enable_bit = 0x1;
constexpr std::uint32_t shutdown_bits = 0xc000;
/// NVMe reserves the ids above this.
constexpr std::uint16_t highest_controller_id = 0xffef;

} // namespace

Controller::Controller(std::uint16_t id, Attachment attachment, uvrdma::Endpoint admin_queue)
    : id_(id), attachment_(std::move(attachment)), admin_queue_(std::move(admin_queue)) {}

void Controller::configure(std::uint32_t configuration) {
    configuration_ = configuration;
    if (!is_enabled()) holds_event_request_ = false;
    if (!accepts_io_queues()) end_io_queues();
}

bool Controller::is_enabled() const {
    return (configuration_ & enable_bit) != 0;
}

bool Controller::is_shut_down() const {
    return (configuration_ & shutdown_bits) != 0;
}

bool Controller::accepts_io_queues() const {
    return admin_queue_.is_open() && is_enabled() && !is_shut_down();
}

void Controller::ask_for_io_queues(std::uint16_t count) {
    require(std::ranges::none_of(io_queues_, &uvrdma::Endpoint::is_open), Status::out_of_sequence);
    io_queue_count_ = std::min(count, max_io_queues);
}

bool Controller::is_free_io_queue_id(std::uint16_t queue_id) const {
    return queue_id >= 1 && queue_id <= io_queue_count_ && !io_queues_.at(queue_id - 1U).is_open();
}

void Controller::add_io_queue(std::uint16_t queue_id, const uvrdma::Endpoint& queue) {
    io_queues_.at(queue_id - 1U) = queue;
}

void Controller::end_io_queues() {
    for (const uvrdma::Endpoint& queue : io_queues_) {
        if (queue.is_open()) queue.abort();
    }
}

void Controller::hold_event_request() {
    require(!holds_event_request_, Status::too_many_event_requests);
    holds_event_request_ = true;
}

std::shared_ptr<Controller> ControllerTable::create(const Attachment& attachment, const uvrdma::Endpoint& admin_queue) {
    std::erase_if(controllers_, [](const auto& entry) { return entry.second.expired(); });
    require(controllers_.size() < max_controllers, Status::controller_busy);
    // Ids come round again as late as possible, so that a late I/O queue does not join a new controller.
    do {
        last_id_ = static_cast<std::uint16_t>(last_id_ % highest_controller_id + 1);
    } while (controllers_.contains(last_id_));

    auto controller = std::make_shared<Controller>(last_id_, attachment, admin_queue);
    controllers_[last_id_] = controller;
    return controller;
}

std::shared_ptr<Controller> ControllerTable::find(std::uint16_t id) const {
    const auto found = controllers_.find(id);
    return found == controllers_.end() ? nullptr : found->second.lock();
}

} // namespace nvme
