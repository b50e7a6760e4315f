// A field that stays zero turns its option off. The words in capitals are NVMe's names for the fields.
#include "identify.hpp"

#include <bit>
#include <uvrdma/version.h>

namespace nvme {
namespace {

enum class Page : std::uint8_t {
    one_namespace = 0x00,
    controller = 0x01,
    namespace_list = 0x02,
    namespace_names = 0x03,
    block_command_limits = 0x06,
};

std::uint8_t exponent_of(std::size_t power_of_two) {
    return static_cast<std::uint8_t>(std::countr_zero(power_of_two));
}

void describe_controller(std::span<std::byte> page, const Controller& controller, const Disk& disk) {
    using namespace std::chrono_literals;
    store_text(page.subspan(4, 20), disk.serial_number(), ' ');           // SN
    store_text(page.subspan(24, 40), "uvrdma nvme_target", ' ');          // MN
    store_text(page.subspan(64, 8), uvrdma_version_string(), ' ');        // FR
    store<std::uint8_t>(page, 77, exponent_of(max_transfer_size / 4096)); // MDTS
    store<std::uint16_t>(page, 78, controller.id());                      // CNTLID
    store<std::uint32_t>(page, 80, nvme_version);                         // VER
    store<std::uint32_t>(page, 96, 0x1);                                  // CTRATT: a host's id has 128 bits
    store<std::uint8_t>(page, 260, 0x3);                                  // FRMW: one slot, which is read-only
    store<std::uint16_t>(page, 320, deadline_interval / 100ms);           // KAS
    store<std::uint8_t>(page, 512, 0x66);                                 // SQES: a command has 2^6 bytes
    store<std::uint8_t>(page, 513, 0x44);                                 // CQES: a completion has 2^4 bytes
    store<std::uint16_t>(page, 514, max_queue_size);                      // MAXCMD
    store<std::uint32_t>(page, 516, disk_namespace);                      // NN: the highest namespace
    store<std::uint8_t>(page, 525, 0x1);                                  // VWC: writes need a flush
    store<std::uint32_t>(page, 536, 0x5);                                 // SGLS: descriptors with keys
    store_text(page.subspan(768, 256), controller.attachment().subsystem_name, '\0'); // SUBNQN
    store<std::uint32_t>(page, 1792, 4); // IOCCSZ: 4 * 16 bytes, so no data follows a command
    store<std::uint32_t>(page, 1796, 1); // IORCSZ: 1 * 16 bytes
    store<std::uint8_t>(page, 1803, 1);  // MSDBD: one descriptor for each command
}

void describe_namespace(std::span<std::byte> page, const Disk& disk) {
    store<std::uint64_t>(page, 0, disk.block_count());       // NSZE
    store<std::uint64_t>(page, 8, disk.block_count());       // NCAP
    store<std::uint64_t>(page, 16, disk.block_count());      // NUSE
    store<std::uint8_t>(page, 130, exponent_of(block_size)); // LBADS
}

} // namespace

void fill_identify_page(std::span<std::byte> page, const Command& command, const Controller& controller,
                        const Disk& disk) {
    const std::uint32_t namespace_id = command.namespace_id();
    std::ranges::fill(page, std::byte{0});
    switch (static_cast<Page>(command.field<std::uint8_t>(40))) {
    case Page::controller: describe_controller(page, controller, disk); break;
    case Page::one_namespace:
        require(namespace_id == disk_namespace, Status::invalid_namespace);
        describe_namespace(page, disk);
        break;
    case Page::namespace_list: // of those above the given one
        require(namespace_id < all_namespaces - 1, Status::invalid_namespace);
        if (namespace_id < disk_namespace) store(page, 0, disk_namespace);
        break;
    case Page::namespace_names: require(namespace_id == disk_namespace, Status::invalid_namespace); break;
    case Page::block_command_limits: break; // it is newer than NVMe 1.3, but some releases of Linux ask for it
    default: throw Refusal{Status::invalid_field};
    }
}

} // namespace nvme
