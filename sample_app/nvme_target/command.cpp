#include "command.hpp"

#include "limits.hpp"

#include <limits>

namespace nvme {
namespace {

// The descriptor of a command's data.
constexpr std::size_t address_offset = 24;
constexpr std::size_t size_offset = 32; // 3 bytes
constexpr std::size_t key_offset = 35;
constexpr std::size_t type_offset = 39;

constexpr std::uint8_t keyed_type = 0x40;
/// Asks the target to revoke the key along with the completion. If it does not, the host revokes the key itself.
constexpr std::uint8_t revocable_keyed_type = 0x4f;

} // namespace

Command::Command(std::span<const std::byte> capsule) : capsule_size_(capsule.size()) {
    std::ranges::copy(capsule.first(std::min(capsule.size(), bytes_.size())), bytes_.begin());
}

void Command::check_form() const {
    require(capsule_size_ == bytes_.size(), Status::invalid_field);
    const bool is_fused_with_another = (field<std::uint8_t>(1) & 0x3) != 0;
    require(!is_fused_with_another, Status::invalid_field);
}

std::uint32_t Command::data_size() const {
    return field<std::uint32_t>(size_offset) & 0xff'ffff;
}

uvrdma::RemoteKey Command::host_memory(std::uint64_t size) const {
    const auto type = field<std::uint8_t>(type_offset);
    const auto address = field<std::uint64_t>(address_offset);
    require(type == keyed_type || type == revocable_keyed_type, Status::invalid_descriptor_type);
    require(size <= max_transfer_size, Status::invalid_field);
    require(size == data_size(), Status::invalid_data_length);
    require(address <= std::numeric_limits<std::uint64_t>::max() - size, Status::invalid_field);
    return {address, field<std::uint32_t>(key_offset), size};
}

void Command::check_has_no_data() const {
    require(data_size() == 0, Status::invalid_data_length);
}

std::array<std::byte, 16> Completion::to_bytes() const {
    constexpr unsigned do_not_retry = 0x4000;
    const bool is_final_failure = status != Status::success && status != Status::controller_busy;
    const unsigned status_field = static_cast<unsigned>(status) | (is_final_failure ? do_not_retry : 0);

    std::array<std::byte, 16> bytes{};
    store(bytes, 0, result);
    store(bytes, 8, queue_head);
    store(bytes, 10, queue_id);
    store(bytes, 12, command_id);
    store(bytes, 14, static_cast<std::uint16_t>(status_field << 1)); // bit 0 has a meaning only on PCI Express
    return bytes;
}

} // namespace nvme
