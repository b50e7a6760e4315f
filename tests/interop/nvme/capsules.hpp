// The commands of an NVMe host. They share no code with the target, so that a wrong offset there shows.
#pragma once

#include <uvrdma/uvrdma.hpp>

#include <cstdint>
#include <string>

namespace test::nvme {

constexpr std::size_t block_size = 512;

/// The type and the code of a completion's status.
namespace status {
constexpr int success = 0x000;
constexpr int invalid_opcode = 0x001;
constexpr int invalid_field = 0x002;
constexpr int invalid_namespace = 0x00b;
constexpr int out_of_sequence = 0x00c;
constexpr int invalid_data_length = 0x00f;
constexpr int invalid_descriptor_type = 0x011;
constexpr int block_out_of_range = 0x080;
constexpr int too_many_event_requests = 0x105;
constexpr int invalid_log_page = 0x109;
constexpr int incompatible_format = 0x180;
constexpr int controller_busy = 0x181;
constexpr int invalid_connect_parameter = 0x182;
constexpr int write_fault = 0x280;
constexpr int read_fault = 0x281;
} // namespace status

/// Where a little-endian number lies.
struct Field {
    std::size_t offset;
    std::size_t size;
};

namespace field {
constexpr Field opcode{0, 1};
constexpr Field flags{1, 1};
constexpr Field command_id{2, 2};
constexpr Field namespace_id{4, 4};
constexpr Field fabrics_type{4, 1};
constexpr Field address{24, 8};
constexpr Field data_size{32, 3};
constexpr Field key{35, 4};
constexpr Field descriptor_type{39, 1};
constexpr Field word_10{40, 4};
constexpr Field word_11{44, 4};
constexpr Field word_12{48, 4};
constexpr Field first_block{40, 8};
constexpr Field blocks_less_one{48, 2};
constexpr Field io_control{50, 2};
constexpr Field connect_format{40, 2};
constexpr Field queue_id{42, 2};
constexpr Field queue_size_less_one{44, 2};
constexpr Field keep_alive_ms{48, 4};
} // namespace field

/// A command, or any other structure of NVMe.
struct Record {
    std::uint64_t get(Field field) const;
    /// A copy with one field changed.
    Record with(Field field, std::uint64_t number) const;
    Record with_text(std::size_t offset, const std::string& text) const;
    /// A copy of a command whose descriptor names `memory`.
    Record with_memory(const uvrdma::RemoteKey& memory) const;

    std::string bytes;
};

Record zeros(std::size_t size);
/// A command that names no memory and no namespace.
Record bare_command(std::uint8_t opcode);

Record read_command(std::uint64_t first_block, std::size_t count);
Record write_command(std::uint64_t first_block, std::size_t count);
Record flush_command();

Record identify_command(std::uint8_t page, std::uint32_t namespace_id);
Record log_page_command(std::uint8_t page, std::uint64_t size);
Record set_queue_count_command(std::uint16_t count_less_one);
Record keep_alive_command();

constexpr std::uint32_t capabilities_property = 0x00;
constexpr std::uint32_t configuration_property = 0x14;
constexpr std::uint32_t status_property = 0x1c;
constexpr std::uint32_t enabled = 0x1;
constexpr std::uint32_t shutting_down = 0x4001;
Record get_property_command(std::uint32_t property);
Record configure_command(std::uint32_t configuration);

constexpr std::uint16_t any_controller = 0xffff;
constexpr std::size_t subsystem_name_offset = 256;
constexpr std::size_t host_name_offset = 512;
/// The private data with which a host asks for a connection.
Record connection_request(std::uint16_t queue_id);
Record connect_command(std::uint16_t queue_id);
Record connect_data(std::uint16_t controller_id);

} // namespace test::nvme
