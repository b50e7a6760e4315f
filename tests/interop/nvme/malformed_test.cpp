// Each malformed command gets its error status. The rig checks at the end that the file has not changed.

#include "interop/nvme/host_rig.hpp"

using namespace test;
using namespace test::nvme;

TEST_CASE_FIXTURE(HostRig, "a malformed read or write moves no byte") {
    const Attached disk = attach();
    const std::string old_memory = memory;
    const auto status_for = [&](const Record& command, std::size_t size) { return status_of(disk.io, command, size); };
    for (const auto make : {read_command, write_command}) {
        // Blocks past the end, and numbers that wrap round when they are added to or turned into bytes.
        const std::uint64_t wraps_to_byte_0 = std::uint64_t{1} << 55;
        for (const std::uint64_t first : {disk_blocks - 1, disk_blocks, 1UL << 32, wraps_to_byte_0, ~1UL, ~0UL}) {
            CHECK(status_for(make(first, 2), 2 * block_size) == status::block_out_of_range);
        }
        CHECK(status_for(make(disk_blocks, 1), block_size) == status::block_out_of_range);
        CHECK(status_for(make(0, 65'536), block_size) == status::block_out_of_range);

        for (const std::size_t size : {0UL, 1UL, block_size, 2 * block_size - 1, 2 * block_size + 1, memory.size()}) {
            CHECK(status_for(make(0, 2), size) == status::invalid_data_length);
        }
        CHECK(status_for(make(0, max_blocks + 1), max_transfer + block_size) == status::invalid_field);

        const Record good = with_data(disk.io, make(0, 1), block_size);
        for (const std::uint32_t namespace_id : {0U, 2U, 0x1'0001U, 0xffff'ffffU}) {
            CHECK(status_of(disk.io, good.with(field::namespace_id, namespace_id)) == status::invalid_namespace);
        }
        for (const std::uint64_t type : {0x00U, 0x01U, 0x20U, 0x41U, 0xffU}) {
            CHECK(status_of(disk.io, good.with(field::descriptor_type, type)) == status::invalid_descriptor_type);
        }
        CHECK(status_of(disk.io, good.with(field::address, ~0UL - 100)) == status::invalid_field);
        CHECK(status_of(disk.io, good.with(field::flags, 0x41)) == status::invalid_field); // fused
    }
    CHECK(status_of(disk.io, flush_command().with(field::namespace_id, 2)) == status::invalid_namespace);
    CHECK(status_of(disk.io, flush_command(), block_size) == status::invalid_data_length);
    CHECK((memory == old_memory));
    check_read(disk.io, 0, 1);
}

TEST_CASE_FIXTURE(HostRig, "a capsule of the wrong size is refused") {
    const Attached disk = attach();
    const Record write = with_data(disk.io, write_command(0, 1), block_size).with(field::command_id, 0x1234);
    for (const std::size_t size : {0U, 1U, 4U, 50U, 63U, 65U, 64U + 512U, 4096U}) {
        std::string capsule = write.bytes;
        capsule.resize(size);
        const Reply reply = send_capsule(disk.io, capsule);
        CHECK(reply.status == status::invalid_field);
        CHECK(reply.command_id == (size >= 4 ? 0x1234 : 0));
    }
    check_read(disk.io, 0, 1);
}

TEST_CASE_FIXTURE(HostRig, "what RDMA itself cannot carry ends that one connection") {
    const Attached disk = attach();
    const Attached bystander = attach();
    const std::uint32_t wrong_key = ~region.key(disk.io).rkey();
    SUBCASE("a write with a wrong key") {
        disk.io.send(with_data(disk.io, write_command(0, 1), block_size).with(field::key, wrong_key).bytes);
    }
    SUBCASE("a read with a wrong key") {
        disk.io.send(with_data(disk.io, read_command(0, 1), block_size).with(field::key, wrong_key).bytes);
    }
    SUBCASE("a capsule that no receive buffer holds") {
        disk.io.send(zeros(4097).bytes);
    }
    CHECK(await(disk.io.closed));
    check_read(bystander.io, 0, 1);
}

TEST_CASE_FIXTURE(HostRig, "a command on the wrong kind of queue is refused") {
    const Attached disk = attach();
    CHECK(status_of(disk.io, identify_command(1, 1), 4096) == status::invalid_opcode);
    CHECK(status_of(disk.io, keep_alive_command()) == status::invalid_opcode);
    CHECK(status_of(disk.io, set_queue_count_command(0)) == status::invalid_opcode);
    CHECK(status_of(disk.io, get_property_command(status_property)) == status::invalid_opcode);
    CHECK(status_of(disk.io, configure_command(0)) == status::invalid_opcode);
    CHECK(status_of(disk.admin, write_command(0, 1), block_size) == status::invalid_opcode);
    CHECK(status_of(disk.admin, flush_command()) == status::invalid_opcode);
    CHECK(status_of(disk.admin, read_command(0, 1), block_size) == status::invalid_log_page); // they share an opcode
    check_read(disk.io, 0, 1);
}

TEST_CASE_FIXTURE(HostRig, "a malformed admin command is refused") {
    Side& admin = attach().admin;
    CHECK(status_of(admin, bare_command(0x80)) == status::invalid_opcode); // Format NVM
    CHECK(status_of(admin, bare_command(0x7f).with(field::fabrics_type, 0x77)) == status::invalid_opcode);
    CHECK(status_of(admin, identify_command(0x77, 0), 4096) == status::invalid_field);
    CHECK(status_of(admin, identify_command(0, 2), 4096) == status::invalid_namespace);
    CHECK(status_of(admin, identify_command(1, 0), 4095) == status::invalid_data_length);
    CHECK(status_of(admin, log_page_command(2, 512), 4096) == status::invalid_data_length);
    CHECK(status_of(admin, log_page_command(2, 16 * GiB)) == status::invalid_field); // its size is 0 in 32 bits
    CHECK(status_of(admin, set_queue_count_command(0xffff)) == status::invalid_field);
    CHECK(status_of(admin, set_queue_count_command(0)) == status::out_of_sequence); // an I/O queue is open
    CHECK(status_of(admin, get_property_command(0x1000)) == status::invalid_field);
    CHECK(status_of(admin, get_property_command(status_property).with(field::word_10, 1)) == status::invalid_field);
    CHECK(status_of(admin, configure_command(0).with(field::word_11, status_property)) == status::invalid_field);
    CHECK(status_of(admin, keep_alive_command()) == status::success);
}

TEST_CASE_FIXTURE(HostRig, "commands are refused before Connect, and before the controller is enabled") {
    Side& io = open_queue(1);
    CHECK(status_of(io, write_command(0, 1), block_size) == status::out_of_sequence);
    CHECK(status_of(io, read_command(0, 1), block_size) == status::out_of_sequence);

    Side& admin = open_queue(0);
    CHECK(status_of(admin, identify_command(1, 0), 4096) == status::out_of_sequence);
    CHECK(status_of(admin, configure_command(enabled)) == status::out_of_sequence);

    const Reply reply = send_connect(admin, connect_command(0), connect_data(any_controller));
    REQUIRE(reply.status == status::success);
    CHECK(status_of(admin, identify_command(1, 0), 4096) == status::out_of_sequence);
    CHECK(connect_queue(1, static_cast<std::uint16_t>(reply.result)).status == status::out_of_sequence);
}

TEST_CASE_FIXTURE(HostRig, "a malformed Connect is refused, and its completion points at the fault") {
    constexpr std::uint64_t in_data = 0x1'0000;
    const Attached disk = attach();
    const auto check_blames = [&](std::uint16_t queue_id, const Record& command, const Record& data, std::uint64_t at) {
        Side& queue = open_queue(queue_id);
        const Reply reply = send_connect(queue, command, data);
        CHECK(reply.status == status::invalid_connect_parameter);
        CHECK(reply.result == at);
        CHECK(status_of(queue, write_command(0, 1), block_size) == status::out_of_sequence);
    };
    const Record command = connect_command(0);
    const Record data = connect_data(any_controller);
    check_blames(0, connect_command(1), data, 42);
    for (const std::uint64_t size_less_one : {0U, 32U, 0xffffU}) {
        check_blames(0, command.with(field::queue_size_less_one, size_less_one), data, 44);
    }
    check_blames(0, command, connect_data(disk.controller_id), in_data + 16);
    check_blames(0, command, data.with_text(subsystem_name_offset, ""), in_data + subsystem_name_offset);
    check_blames(0, command, data.with_text(host_name_offset, std::string(224, 'x')), in_data + host_name_offset);

    // An I/O queue needs a free id, in a controller of the same host and subsystem.
    const Record known = connect_data(disk.controller_id);
    check_blames(1, connect_command(1), known, 42);
    check_blames(2, connect_command(2), connect_data(999), in_data + 16);
    check_blames(2, connect_command(2), connect_data(any_controller), in_data + 16);
    check_blames(2, connect_command(2), known.with_text(host_name_offset, "other"), in_data + 16);
    check_blames(2, connect_command(2), known.with_text(subsystem_name_offset, "other"), in_data + 16);
    check_blames(2, connect_command(2), known.with({0, 8}, 1), in_data + 16);

    Side& admin = open_queue(0);
    CHECK(send_connect(admin, command.with(field::connect_format, 1), data).status == status::incompatible_format);
    CHECK(status_of(admin, command, 512) == status::invalid_data_length);
    CHECK(send_connect(disk.admin, command, data).status == status::out_of_sequence);
    check_read(disk.io, 0, 1);
}

TEST_CASE_FIXTURE(HostRig, "of two Connect commands that are in flight together, one succeeds") {
    Side& admin = open_queue(0);
    std::ranges::copy(connect_data(any_controller).bytes, memory.begin());
    const Record connect = with_data(admin, connect_command(0), 1024);
    admin.send(connect.bytes);
    admin.send(connect.bytes);
    await_messages(admin, 2);
    CHECK(Reply(admin.messages[0]).status == status::success);
    CHECK(Reply(admin.messages[1]).status == status::out_of_sequence);
}

TEST_CASE_FIXTURE(HostRig, "a malformed request for a connection is rejected with its reason") {
    const auto reason_for = [&](const Record& request) {
        const Dialled dialled = request_connection(request);
        check_error(dialled.error, Errc::rejected);
        return Record{dialled.endpoint.private_data()}.get({2, 2});
    };
    CHECK(reason_for(zeros(0)) == 1);
    CHECK(reason_for(zeros(31)) == 1);
    CHECK(reason_for(connection_request(0).with({0, 2}, 1)) == 2);
    CHECK(reason_for(connection_request(5)) == 3);
    CHECK(reason_for(connection_request(0).with({6, 2}, 32)) == 4);
}
