// The commands with which a host learns about a controller, sets it up and keeps it alive.
#include "commands.hpp"
#include "identify.hpp"

namespace nvme {
namespace {

enum class AdminOpcode : std::uint8_t {
    get_log_page = 0x02,
    identify = 0x06,
    abort = 0x08,
    set_features = 0x09,
    get_features = 0x0a,
    request_event = 0x0c,
    keep_alive = 0x18,
};
enum class Feature : std::uint8_t { write_cache = 0x06, queue_count = 0x07 };
enum class LogPage : std::uint8_t { errors = 0x01, health = 0x02, firmware = 0x03 };

void identify(Exchange& exchange) {
    exchange.expect_data(identify_page_size);
    fill_identify_page(exchange.data(), exchange.command(), *exchange.queue().controller(), exchange.disk());
    exchange.complete_with_data();
}

/// Every controller must have these three pages. This one has nothing to report in them.
void get_log_page(Exchange& exchange) {
    const Command& command = exchange.command();
    const auto page = static_cast<LogPage>(command.field<std::uint8_t>(40));
    require(page == LogPage::errors || page == LogPage::health || page == LogPage::firmware, Status::invalid_log_page);
    const std::uint64_t word_count = command.field<std::uint32_t>(42) + std::uint64_t{1};
    exchange.expect_data(4 * word_count);
    std::ranges::fill(exchange.data(), std::byte{0});
    exchange.complete_with_data();
}

Feature feature_in(const Command& command) {
    return static_cast<Feature>(command.field<std::uint8_t>(40));
}

std::uint32_t value_of(Feature feature, const Controller& controller) {
    const std::uint32_t queues_less_one = controller.io_queue_count() - 1U;
    switch (feature) {
    case Feature::write_cache: return 1; // it is always on
    case Feature::queue_count: return queues_less_one << 16 | queues_less_one;
    default: throw Refusal{Status::invalid_field};
    }
}

void get_features(Exchange& exchange) {
    exchange.command().check_has_no_data();
    exchange.complete(Status::success, value_of(feature_in(exchange.command()), *exchange.queue().controller()));
}

void set_features(Exchange& exchange) {
    const Command& command = exchange.command();
    command.check_has_no_data();
    require(feature_in(command) == Feature::queue_count, Status::invalid_field);
    // The host counts its rings for commands and for completions apart, and each number is one less than the count.
    const auto command_rings = command.field<std::uint16_t>(44);
    const auto completion_rings = command.field<std::uint16_t>(46);
    require(command_rings != 0xffff && completion_rings != 0xffff, Status::invalid_field);

    Controller& controller = *exchange.queue().controller();
    controller.ask_for_io_queues(static_cast<std::uint16_t>(std::min(command_rings, completion_rings) + 1));
    exchange.complete(Status::success, value_of(Feature::queue_count, controller));
}

void decline_abort(Exchange& exchange) {
    constexpr std::uint64_t was_not_aborted = 1;
    exchange.command().check_has_no_data();
    exchange.complete(Status::success, was_not_aborted);
}

/// The completion would announce an event, and this controller never has one.
void request_event(Exchange& exchange) {
    exchange.command().check_has_no_data();
    exchange.queue().controller()->hold_event_request();
}

void keep_alive(Exchange& exchange) {
    exchange.command().check_has_no_data();
    exchange.queue().note_keep_alive();
    exchange.complete();
}

} // namespace

void run_admin_command(const ExchangePtr& exchange) {
    switch (static_cast<AdminOpcode>(exchange->command().opcode())) {
    case AdminOpcode::get_log_page: get_log_page(*exchange); break;
    case AdminOpcode::identify: identify(*exchange); break;
    case AdminOpcode::abort: decline_abort(*exchange); break;
    case AdminOpcode::set_features: set_features(*exchange); break;
    case AdminOpcode::get_features: get_features(*exchange); break;
    case AdminOpcode::request_event: request_event(*exchange); break;
    case AdminOpcode::keep_alive: keep_alive(*exchange); break;
    default: throw Refusal{Status::invalid_opcode};
    }
}

} // namespace nvme
