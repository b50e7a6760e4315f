// Read, Write and Flush.
#include "commands.hpp"

namespace nvme {
namespace {

enum class IoOpcode : std::uint8_t { flush = 0x00, write = 0x01, read = 0x02 };

std::uint64_t first_block(const Command& command) {
    return command.field<std::uint64_t>(40);
}

std::uint64_t block_count(const Command& command) {
    return command.field<std::uint16_t>(48) + std::uint64_t{1};
}

/// NVMe calls this Force Unit Access.
bool must_be_durable(const Command& command) {
    return (command.field<std::uint16_t>(50) & 0x4000) != 0;
}

void expect_blocks(Exchange& exchange) {
    const Command& command = exchange.command();
    require(command.namespace_id() == disk_namespace, Status::invalid_namespace);
    require(exchange.disk().contains(first_block(command), block_count(command)), Status::block_out_of_range);
    exchange.expect_data(block_count(command) * block_size);
}

void read_from_disk(const ExchangePtr& exchange) {
    exchange->disk().read(first_block(exchange->command()), exchange->data(), [exchange](bool has_succeeded) {
        if (has_succeeded) {
            exchange->complete_with_data();
        } else {
            exchange->complete(Status::read_fault);
        }
    });
}

void write_to_disk(const ExchangePtr& exchange) {
    exchange->disk().write(first_block(exchange->command()), exchange->data(), [exchange](bool has_succeeded) {
        if (!has_succeeded) {
            exchange->complete(Status::write_fault);
        } else if (must_be_durable(exchange->command())) {
            exchange->complete_after_flush();
        } else {
            exchange->complete();
        }
    });
}

void flush(Exchange& exchange) {
    const std::uint32_t namespace_id = exchange.command().namespace_id();
    require(namespace_id == disk_namespace || namespace_id == all_namespaces, Status::invalid_namespace);
    exchange.command().check_has_no_data();
    exchange.complete_after_flush();
}

} // namespace

void run_io_command(const ExchangePtr& exchange) {
    switch (static_cast<IoOpcode>(exchange->command().opcode())) {
    case IoOpcode::read:
        expect_blocks(*exchange);
        read_from_disk(exchange);
        break;
    case IoOpcode::write:
        expect_blocks(*exchange);
        exchange->fetch_data(write_to_disk);
        break;
    case IoOpcode::flush: flush(*exchange); break;
    default: throw Refusal{Status::invalid_opcode};
    }
}

} // namespace nvme
