// Connect, Property Get and Property Set.
#include "commands.hpp"
#include "log.hpp"

namespace nvme {
namespace {

enum class Type : std::uint8_t { set_property = 0x00, connect = 0x01, get_property = 0x04 };
/// The offsets of the registers CAP, VS, CC and CSTS.
enum class Property : std::uint32_t { capabilities = 0x00, version = 0x08, configuration = 0x14, status = 0x1c };

// The fields of a Connect command.
constexpr std::size_t format_offset = 40;
constexpr std::size_t queue_id_offset = 42;
constexpr std::size_t queue_size_offset = 44;
constexpr std::size_t keep_alive_offset = 48;

// The fields of its data.
constexpr std::size_t connect_data_size = 1024;
constexpr std::size_t controller_id_offset = 16;
constexpr std::size_t subsystem_name_offset = 256;
constexpr std::size_t host_name_offset = 512;

constexpr std::size_t max_name_size = 223;
constexpr std::uint16_t any_controller = 0xffff;

/// The refusal tells the host where the bad field is.
void require_of_command(bool condition, std::size_t offset) {
    if (!condition) throw Refusal{Status::invalid_connect_parameter, offset};
}

void require_of_data(bool condition, std::size_t offset) {
    constexpr std::size_t is_in_data = 0x1'0000;
    require_of_command(condition, is_in_data | offset);
}

std::string read_name(std::span<const std::byte> data, std::size_t offset) {
    const std::string_view field(reinterpret_cast<const char*>(data.data()) + offset, max_name_size + 1);
    const std::size_t size = field.find('\0');
    require_of_data(size != 0 && size != std::string_view::npos, offset);
    return std::string(field.substr(0, size));
}

Attachment read_attachment(std::span<const std::byte> data) {
    Attachment attachment{read_name(data, subsystem_name_offset), read_name(data, host_name_offset), {}};
    std::ranges::copy(data.first(attachment.host_id.size()), attachment.host_id.begin());
    return attachment;
}

std::uint32_t queue_size(const Command& command) {
    return command.field<std::uint16_t>(queue_size_offset) + 1U;
}

std::shared_ptr<Controller> create_controller(const Queue& queue, std::uint16_t id, const Attachment& attachment) {
    require_of_data(id == any_controller, controller_id_offset);
    auto controller = queue.subsystem().controllers.create(attachment, queue.host());
    log_line("controller " + std::to_string(controller->id()) + " serves " + queue.host().peer_address() + " over " +
             to_string(queue.host().transport()) + ": host " + attachment.host_name + ", subsystem " +
             attachment.subsystem_name);
    return controller;
}

std::shared_ptr<Controller> add_to_controller(const Queue& queue, std::uint16_t id, const Attachment& attachment) {
    auto controller = queue.subsystem().controllers.find(id);
    require_of_data(controller && controller->attachment() == attachment, controller_id_offset);
    require(controller->accepts_io_queues(), Status::out_of_sequence);
    require_of_command(controller->is_free_io_queue_id(queue.id()), queue_id_offset);
    controller->add_io_queue(queue.id(), queue.host());
    return controller;
}

void finish_connect(const ExchangePtr& exchange) {
    Queue& queue = exchange->queue();
    require(!queue.controller(), Status::out_of_sequence); // another Connect may have finished meanwhile
    const Attachment attachment = read_attachment(exchange->data());
    const auto controller_id = load<std::uint16_t>(exchange->data(), controller_id_offset);
    const auto size = static_cast<std::uint16_t>(queue_size(exchange->command()));
    if (queue.is_admin_queue()) {
        const std::chrono::milliseconds keep_alive_timeout(exchange->command().field<std::uint32_t>(keep_alive_offset));
        queue.join(create_controller(queue, controller_id, attachment), size, keep_alive_timeout);
    } else {
        queue.join(add_to_controller(queue, controller_id, attachment), size, {});
    }
    exchange->complete(Status::success, queue.controller()->id());
}

void begin_connect(Exchange& exchange) {
    const Command& command = exchange.command();
    require(!exchange.queue().controller(), Status::out_of_sequence);
    require(command.field<std::uint16_t>(format_offset) == 0, Status::incompatible_format);
    require_of_command(command.field<std::uint16_t>(queue_id_offset) == exchange.queue().id(), queue_id_offset);
    require_of_command(queue_size(command) >= 2 && queue_size(command) <= max_queue_size, queue_size_offset);
    exchange.expect_data(connect_data_size);
    exchange.fetch_data(finish_connect);
}

/// Makes the checks that Property Get and Property Set share.
Property checked_property(const Exchange& exchange) {
    require(exchange.queue().controller() != nullptr, Status::out_of_sequence);
    require(exchange.queue().is_admin_queue(), Status::invalid_opcode);
    exchange.command().check_has_no_data();
    const auto property = static_cast<Property>(exchange.command().field<std::uint32_t>(44));
    const int width = exchange.command().field<std::uint8_t>(40) & 0x7; // 0 stands for 4 bytes, and 1 for 8
    require(width == (property == Property::capabilities ? 1 : 0), Status::invalid_field);
    return property;
}

std::uint64_t value_of(Property property, const Controller& controller) {
    constexpr std::uint64_t needs_contiguous_queues = 1 << 16;
    constexpr std::uint64_t is_ready_within_15_s = 30 << 24;
    constexpr std::uint64_t has_block_commands = std::uint64_t{1} << 37;
    constexpr std::uint64_t is_ready = 0x1;
    constexpr std::uint64_t has_shut_down = 0x8;
    switch (property) {
    case Property::capabilities:
        return (max_queue_size - 1U) | needs_contiguous_queues | is_ready_within_15_s | has_block_commands;
    case Property::version: return nvme_version;
    case Property::configuration: return controller.configuration();
    case Property::status:
        return (controller.is_enabled() ? is_ready : 0) | (controller.is_shut_down() ? has_shut_down : 0);
    default: throw Refusal{Status::invalid_field};
    }
}

void get_property(Exchange& exchange) {
    const Property property = checked_property(exchange);
    exchange.complete(Status::success, value_of(property, *exchange.queue().controller()));
}

void set_property(Exchange& exchange) {
    require(checked_property(exchange) == Property::configuration, Status::invalid_field);
    Controller& controller = *exchange.queue().controller();
    controller.configure(exchange.command().field<std::uint32_t>(48));
    if (controller.is_shut_down()) {
        exchange.complete_after_flush(); // a host that shuts a disk down counts on it to empty its cache
    } else {
        exchange.complete();
    }
}

} // namespace

void run_fabrics_command(const ExchangePtr& exchange) {
    switch (static_cast<Type>(exchange->command().field<std::uint8_t>(4))) {
    case Type::connect: begin_connect(*exchange); break;
    case Type::get_property: get_property(*exchange); break;
    case Type::set_property: set_property(*exchange); break;
    default: throw Refusal{Status::invalid_opcode};
    }
}

} // namespace nvme
