#include "interop/nvme/capsules.hpp"

namespace test::nvme {
namespace {

constexpr std::uint16_t queue_size = 32;

Record fabrics_command(std::uint8_t type) {
    return bare_command(0x7f).with(field::fabrics_type, type);
}

} // namespace

std::uint64_t Record::get(Field field) const {
    std::uint64_t number = 0;
    for (std::size_t index = field.size; index > 0; --index) {
        number = (number << 8) | static_cast<unsigned char>(bytes.at(field.offset + index - 1));
    }
    return number;
}

Record Record::with(Field field, std::uint64_t number) const {
    Record changed = *this;
    for (std::size_t index = 0; index < field.size; ++index) {
        changed.bytes.at(field.offset + index) = static_cast<char>(number >> (8 * index));
    }
    return changed;
}

Record Record::with_text(std::size_t offset, const std::string& text) const {
    Record changed = *this;
    changed.bytes.replace(offset, text.size() + 1, text + '\0');
    return changed;
}

Record Record::with_memory(const uvrdma::RemoteKey& memory) const {
    return with(field::address, memory.address()).with(field::data_size, memory.size()).with(field::key, memory.rkey());
}

Record zeros(std::size_t size) {
    return {std::string(size, '\0')};
}

Record bare_command(std::uint8_t opcode) {
    constexpr std::uint8_t uses_descriptors = 0x40;
    constexpr std::uint8_t keyed = 0x40;
    return zeros(64)
        .with(field::opcode, opcode)
        .with(field::flags, uses_descriptors)
        .with(field::descriptor_type, keyed);
}

Record read_command(std::uint64_t first_block, std::size_t count) {
    return bare_command(0x02)
        .with(field::namespace_id, 1)
        .with(field::first_block, first_block)
        .with(field::blocks_less_one, count - 1);
}

Record write_command(std::uint64_t first_block, std::size_t count) {
    return read_command(first_block, count).with(field::opcode, 0x01);
}

Record flush_command() {
    return bare_command(0x00).with(field::namespace_id, 1);
}

Record identify_command(std::uint8_t page, std::uint32_t namespace_id) {
    return bare_command(0x06).with(field::word_10, page).with(field::namespace_id, namespace_id);
}

Record log_page_command(std::uint8_t page, std::uint64_t size) {
    constexpr Field words_less_one{42, 4};
    return bare_command(0x02).with(field::word_10, page).with(words_less_one, size / 4 - 1);
}

Record set_queue_count_command(std::uint16_t count_less_one) {
    return bare_command(0x09).with(field::word_10, 0x07).with(field::word_11, count_less_one * 0x1'0001U);
}

Record keep_alive_command() {
    return bare_command(0x18);
}

Record get_property_command(std::uint32_t property) {
    const bool has_8_bytes = property == capabilities_property;
    return fabrics_command(0x04).with(field::word_10, has_8_bytes ? 1 : 0).with(field::word_11, property);
}

Record configure_command(std::uint32_t configuration) {
    return fabrics_command(0x00).with(field::word_11, configuration_property).with(field::word_12, configuration);
}

Record connection_request(std::uint16_t queue_id) {
    return zeros(32).with({2, 2}, queue_id).with({4, 2}, queue_size).with({6, 2}, queue_size - 1);
}

Record connect_command(std::uint16_t queue_id) {
    return fabrics_command(0x01).with(field::queue_id, queue_id).with(field::queue_size_less_one, queue_size - 1);
}

Record connect_data(std::uint16_t controller_id) {
    return zeros(1024)
        .with({16, 2}, controller_id)
        .with_text(subsystem_name_offset, "nqn.2026-01.org.example:disk")
        .with_text(host_name_offset, "nqn.2026-01.org.example:host");
}

} // namespace test::nvme
