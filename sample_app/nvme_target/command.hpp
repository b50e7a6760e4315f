// The two messages of NVMe over Fabrics: a host's command, and the completion that answers it.
#pragma once

#include "fields.hpp"

#include <array>
#include <uvrdma/uvrdma.hpp>

namespace nvme {

/// The version of NVMe that this target follows, 1.3.
constexpr std::uint32_t nvme_version = 0x10300;
/// The disk is the only namespace.
constexpr std::uint32_t disk_namespace = 1;
constexpr std::uint32_t all_namespaces = 0xffff'ffff;

/// The high byte is the type of the status, and the low byte its code.
enum class Status : std::uint16_t {
    success = 0x000,
    invalid_opcode = 0x001,
    invalid_field = 0x002,
    invalid_namespace = 0x00b,
    out_of_sequence = 0x00c,
    invalid_data_length = 0x00f,
    invalid_descriptor_type = 0x011,
    block_out_of_range = 0x080,
    too_many_event_requests = 0x105,
    invalid_log_page = 0x109,
    incompatible_format = 0x180,
    controller_busy = 0x181,
    invalid_connect_parameter = 0x182,
    write_fault = 0x280,
    read_fault = 0x281,
};

/// Thrown by the code that checks a command. The host gets it as the command's completion.
struct Refusal {
    Status status;
    std::uint64_t result = 0;
};

inline void require(bool condition, Status otherwise) {
    if (!condition) throw Refusal{otherwise};
}

class Command {
public:
    /// Pads or cuts a capsule of the wrong size, so that even its refusal can carry its id.
    explicit Command(std::span<const std::byte> capsule);

    template <class Number> Number field(std::size_t offset) const { return load<Number>(bytes_, offset); }
    std::uint8_t opcode() const { return field<std::uint8_t>(0); }
    std::uint16_t id() const { return field<std::uint16_t>(2); }
    std::uint32_t namespace_id() const { return field<std::uint32_t>(4); }

    /// Throws a Refusal if the command is malformed, whatever its opcode.
    void check_form() const;
    /// The host's memory for the command's data. Throws a Refusal unless it has exactly `size` bytes.
    uvrdma::RemoteKey host_memory(std::uint64_t size) const;
    /// Throws a Refusal if the command names any memory.
    void check_has_no_data() const;

private:
    std::uint32_t data_size() const;

    std::array<std::byte, 64> bytes_{};
    std::size_t capsule_size_;
};

struct Completion {
    std::uint64_t result;
    std::uint16_t queue_head;
    std::uint16_t queue_id;
    std::uint16_t command_id;
    Status status;

    std::array<std::byte, 16> to_bytes() const;
};

} // namespace nvme
