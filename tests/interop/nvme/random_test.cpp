// Good commands with random damage.

#include "interop/nvme/host_rig.hpp"

#include <random>

using namespace test;
using namespace test::nvme;

namespace {

constexpr int rounds = 5000;

struct RandomRig : HostRig {
    /// Changes up to three bytes. The address and the key stay, since a wrong one would end the connection.
    Record damage(const Record& command) {
        Record damaged = command;
        for (std::uint64_t count = random() % 4; count > 0; --count) {
            char& byte = damaged.bytes[random() % damaged.bytes.size()];
            const std::uint64_t flipped_bits = random() % 2 == 0 ? 1U << (random() % 8) : random();
            byte = static_cast<char>(static_cast<unsigned char>(byte) ^ flipped_bits);
        }
        return damaged.with(field::address, command.get(field::address)).with(field::key, command.get(field::key));
    }

    Record noise(const Side& queue) {
        return with_data(queue, Record{pattern(64, random())}, random() % memory.size());
    }

    /// A read or a write, which may reach a little past the limits.
    Record transfer(const Side& queue) {
        const std::uint64_t first_block = random() % (disk_blocks + 16);
        const std::size_t count = 1 + random() % (random() % 8 == 0 ? max_blocks + 16 : 16);
        const auto make = random() % 2 == 0 ? read_command : write_command;
        return with_data(queue, make(first_block, count), count * block_size);
    }

    std::mt19937_64 random{20'260'101};
};

/// Whether an I/O queue must carry the command out.
bool is_valid(const Record& command) {
    const std::uint64_t opcode = command.get(field::opcode);
    const std::uint64_t namespace_id = command.get(field::namespace_id);
    const std::uint64_t size = command.get(field::data_size);
    if (command.get(field::flags) % 4 != 0 || opcode > 2) return false;
    if (opcode == 0) return size == 0 && (namespace_id == 1 || namespace_id == 0xffff'ffff);

    const std::uint64_t type = command.get(field::descriptor_type);
    const std::uint64_t first_block = command.get(field::first_block);
    const std::uint64_t count = command.get(field::blocks_less_one) + 1;
    const bool is_on_disk = first_block < disk_blocks && first_block + count <= disk_blocks;
    const bool has_memory = (type == 0x40 || type == 0x4f) && size == count * block_size;
    return namespace_id == 1 && is_on_disk && has_memory && count <= max_blocks;
}

} // namespace

TEST_CASE_FIXTURE(RandomRig, "of random I/O commands, just the valid ones take effect") {
    Side& io = attach().io;
    int valid_count = 0;
    for (int round = 0; round < rounds; ++round) {
        const Record command = round % 10 == 0 ? noise(io) : damage(transfer(io));
        INFO("the command is ", to_hex(command.bytes));
        fill_pattern(std::as_writable_bytes(std::span(memory)).first(16 * block_size), random());
        REQUIRE((status_of(io, command) == status::success) == is_valid(command));
        if (!is_valid(command)) continue;

        ++valid_count;
        const std::size_t offset = command.get(field::first_block) * block_size;
        const std::size_t size = command.get(field::data_size);
        if (command.get(field::opcode) == 1) expected_file.replace(offset, size, memory, 0, size);
        if (command.get(field::opcode) == 2) REQUIRE(expected_file.compare(offset, size, memory, 0, size) == 0);
    }
    CHECK(valid_count > rounds / 4);
    CHECK(valid_count < rounds * 3 / 4);
}

TEST_CASE_FIXTURE(RandomRig, "random admin commands are all answered, and leave the file alone") {
    Side& admin = attach().admin;
    const Attached bystander = attach();
    const std::vector<Record> good_commands{
        with_data(admin, identify_command(0, 1), 4096),
        with_data(admin, identify_command(1, 0), 4096),
        with_data(admin, log_page_command(2, 512), 512),
        with_data(admin, connect_command(0), 1024),
        with_data(admin, write_command(0, 1), block_size),
        with_data(admin, set_queue_count_command(3), 0),
        with_data(admin, get_property_command(status_property), 0),
        with_data(admin, configure_command(enabled), 0),
        with_data(admin, keep_alive_command(), 0),
    };
    int refusal_count = 0;
    for (int round = 0; round < rounds; ++round) {
        const Record command = round % 10 == 0 ? noise(admin) : damage(good_commands[random() % good_commands.size()]);
        const bool may_wait_for_an_event = command.get(field::opcode) == 0x0c;
        if (may_wait_for_an_event) continue;
        if (status_of(admin, command) != status::success) ++refusal_count;
    }
    CHECK(refusal_count > rounds / 4);
    CHECK(refusal_count < rounds * 3 / 4);
    check_read(bystander.io, 0, max_blocks);
}
