// What nvme_target does for a host that keeps the rules.

#include "interop/nvme/host_rig.hpp"

#include <algorithm>
#include <set>

using namespace test;
using namespace test::nvme;

TEST_CASE_FIXTURE(HostRig, "the target describes its controller and its disk") {
    const Attached disk = attach();
    CHECK((run(disk.admin, get_property_command(capabilities_property)).result & 0xffff) == 31);
    CHECK(run(disk.admin, get_property_command(status_property)).result == 1);

    const Record controller = fetch(disk.admin, identify_command(1, 0), 4096);
    CHECK((4 * KiB << controller.get({77, 1})) == max_transfer);
    CHECK(controller.get({78, 2}) == disk.controller_id);
    CHECK(controller.get({525, 1}) == 1); // without a write cache, a host sends no Flush
    CHECK(controller.bytes.substr(768, 256) == connect_data(0).bytes.substr(subsystem_name_offset, 256));

    const Record blocks = fetch(disk.admin, identify_command(0, 1), 4096);
    CHECK(blocks.get({0, 8}) == disk_blocks);
    CHECK((1U << blocks.get({130, 1})) == block_size);

    // These reuse the target's buffers, of whose old contents nothing may show.
    CHECK((fetch(disk.admin, identify_command(2, 0), 4096).bytes == zeros(4096).with({0, 4}, 1).bytes));
    CHECK((fetch(disk.admin, identify_command(2, 1), 4096).bytes == zeros(4096).bytes));
    CHECK((fetch(disk.admin, log_page_command(2, max_transfer), max_transfer).bytes == zeros(max_transfer).bytes));
}

TEST_CASE_FIXTURE(HostRig, "blocks are read and written, up to both ends of the file") {
    const Attached disk = attach();
    for (const std::size_t count : {std::size_t{1}, std::size_t{9}, max_blocks}) {
        for (const std::size_t first_block : {std::size_t{0}, std::size_t{1001}, disk_blocks - count}) {
            check_read(disk.io, first_block, count);
            check_write(disk.io, first_block, count);
            check_read(disk.io, first_block, count);
        }
    }
    CHECK(status_of(disk.io, flush_command()) == status::success);
}

TEST_CASE_FIXTURE(HostRig, "a completion names its queue, and the head of the host's ring") {
    const Attached disk = attach();
    for (std::uint64_t commands = 2; commands < 40; ++commands) { // the first was Connect
        const Reply reply = run(disk.io, read_command(disk_blocks, 1));
        CHECK(reply.queue_id == 1);
        CHECK(reply.queue_head == commands % 32);
    }
}

TEST_CASE_FIXTURE(HostRig, "a full queue of writes, reads and flushes is served") {
    constexpr std::size_t blocks = 64;
    constexpr std::size_t size = blocks * block_size;
    const Attached disk = attach();
    const std::string old_file = expected_file;
    disk.io.messages.clear();
    for (std::size_t index = 0; index < 32; ++index) {
        const RemoteKey part = region.key(disk.io).slice(index * size, size);
        Record command = flush_command();
        if (index % 3 == 0) command = read_command(index * blocks, blocks).with_memory(part);
        if (index % 3 == 1) {
            command = write_command(index * blocks, blocks).with_memory(part);
            expected_file.replace(index * size, size, memory, index * size, size);
        }
        disk.io.send(command.with(field::command_id, index).bytes);
    }
    await_messages(disk.io, 32);

    std::set<std::uint64_t> ids;
    for (const std::string& completion : disk.io.messages) {
        CHECK(Reply(completion).status == status::success);
        ids.insert(Reply(completion).command_id);
    }
    CHECK(ids.size() == 32);
    for (std::size_t index = 0; index < 32; index += 3) {
        CHECK((memory.substr(index * size, size) == old_file.substr(index * size, size)));
    }
}

TEST_CASE_FIXTURE(HostRig, "one host reads what another has written") {
    const Attached writer = attach();
    const Attached reader = attach();
    CHECK(writer.controller_id != reader.controller_id);
    check_write(writer.io, 7, 3);
    check_read(reader.io, 6, 5);
}

TEST_CASE_FIXTURE(HostRig, "an I/O queue ends with its controller") {
    const Attached disk = attach();
    SUBCASE("when the admin queue closes") {
        disk.admin.close();
    }
    SUBCASE("at a reset") {
        CHECK(status_of(disk.admin, configure_command(0)) == status::success);
        CHECK(run(disk.admin, get_property_command(status_property)).result == 0);
    }
    SUBCASE("at a shutdown") {
        CHECK(status_of(disk.admin, configure_command(shutting_down)) == status::success);
        CHECK(run(disk.admin, get_property_command(status_property)).result == 0x9);
    }
    await(disk.io.closed);
    CHECK(connect_queue(1, disk.controller_id).status != status::success);
}

TEST_CASE_FIXTURE(HostRig, "a host that vanishes amid its commands does not harm the next") {
    for (int round = 0; round < 10; ++round) {
        const Attached disk = attach();
        disk.io.messages.clear();
        for (int index = 0; index < 32; ++index) {
            disk.io.send(with_data(disk.io, read_command(0, max_blocks), max_transfer).bytes);
        }
        run_until([&] { return !disk.io.messages.empty(); });
        disk.io.abort();
        disk.admin.abort();
        await_line(*target, "controller " + std::to_string(disk.controller_id) + " has ended");
    }
    check_read(attach().io, 0, 1);
}

TEST_CASE_FIXTURE(HostRig, "a read fails if the file has shrunk, and gives no old bytes") {
    const Attached disk = attach();
    check_read(disk.io, 0, 2);
    expected_file.resize(block_size);
    std::filesystem::resize_file(file, block_size);
    std::ranges::fill(memory, 'x');
    CHECK(status_of(disk.io, read_command(0, 2), 2 * block_size) == status::read_fault);
    CHECK(memory.find_first_not_of('x') == std::string::npos);
}

TEST_CASE_FIXTURE(HostRig, "a host's names reach the log without control characters") {
    const Record data = connect_data(any_controller).with_text(host_name_offset, "a\nb\x1b[2Jc\x9b");
    CHECK(send_connect(open_queue(0), connect_command(0), data).status == status::success);
    CHECK(await_line(*target, ": host ") == "a?b?[2Jc?, subsystem nqn.2026-01.org.example:disk");
}
