// The limits of sample_app/nvme_target/limits.hpp, and the program's arguments.

#include "interop/nvme/host_rig.hpp"

using namespace test;
using namespace test::nvme;

TEST_CASE_FIXTURE(HostRig, "a controller gets at most four I/O queues, and no more than it was granted") {
    const auto controller_id = static_cast<std::uint16_t>(connect_queue(0, any_controller).result);
    Side& admin = connected.back();
    REQUIRE(status_of(admin, configure_command(enabled)) == status::success);
    CHECK(run(admin, set_queue_count_command(999)).result == 0x3'0003);
    CHECK(run(admin, set_queue_count_command(1)).result == 0x1'0001);
    CHECK(connect_queue(2, controller_id).status == status::success);
    CHECK(connect_queue(3, controller_id).status == status::invalid_connect_parameter);
}

TEST_CASE_FIXTURE(HostRig, "there are at most 4 controllers and 24 connections, and their places come free") {
    std::vector<Attached> disks;
    for (int index = 0; index < 4; ++index) {
        disks.push_back(attach());
        for (std::uint16_t queue_id = 2; queue_id <= 4; ++queue_id) {
            REQUIRE(connect_queue(queue_id, disks.back().controller_id).status == status::success);
        }
    }
    for (int index = 0; index < 4; ++index) CHECK(connect_queue(0, any_controller).status == status::controller_busy);
    const Dialled surplus = request_connection(connection_request(0));
    check_error(surplus.error, Errc::rejected);
    CHECK(to_hex(surplus.endpoint.private_data()) == to_hex(from_hex("00 00 06 00")));

    disks[0].admin.close();
    await(disks[0].io.closed);
    check_read(attach().io, 0, 1);
}

TEST_CASE_FIXTURE(HostRig, "a host that floods its queue loses it") {
    const Attached disk = attach();
    const Attached bystander = attach();
    const Record read = with_data(disk.io, read_command(0, 1), block_size);
    for (int index = 0; index < 20'000; ++index) disk.io.send(read.bytes);
    await(disk.io.closed);
    CHECK(contains(await_line(*target, "queue 1: "), "more than receive_count (32)"));
    check_read(bystander.io, 0, 1);
}

TEST_CASE_FIXTURE(HostRig, "one request for an event may wait") {
    Side& admin = attach().admin;
    admin.send(bare_command(0x0c).bytes);
    CHECK(status_of(admin, bare_command(0x0c)) == status::too_many_event_requests);
}

TEST_CASE_FIXTURE(HostRig, "silent hosts are dropped, unless they asked for no keep-alive") {
    const Attached without_keep_alive = attach();
    const Attached silent = attach(2s);
    const Attached alive = attach(2s);
    const Side& unconnected = open_queue(0);
    poll_until([&] {
        REQUIRE(status_of(alive.admin, keep_alive_command()) == status::success);
        return silent.io.closed.calls() > 0 && unconnected.closed.calls() > 0;
    });
    CHECK(contains(target->output(), "sent no Keep Alive command in time"));
    CHECK(contains(target->output(), "sent no Connect command in time"));
    check_read(alive.io, 0, 1);
    check_read(without_keep_alive.io, 0, 1);
}

TEST_CASE_FIXTURE(Rig, "bad arguments get a message and a failure") {
    const TemporaryFolder folder;
    const std::string good = folder.add_file("good", pattern(block_size));
    const auto check_fails = [&](const std::vector<std::string>& arguments, const std::string& message) {
        Child program(on_transport(Transport::software, target_program, arguments));
        CHECK(await(program) == 1);
        CHECK_MESSAGE(contains(program.output(), message), program.output());
    };
    check_fails({"127.0.0.1:0"}, "usage: nvme_target ADDRESS FILE");
    check_fails({"127.0.0.1:0", folder.path / "missing"}, "missing: no such file");
    check_fails({"127.0.0.1:0", folder.path}, "directory");
    check_fails({"127.0.0.1:0", "/dev/null"}, "/dev/null is not a regular file");
    check_fails({"127.0.0.1:0", folder.add_file("short", pattern(block_size - 1))}, "short is smaller than one block");
    check_fails({"127.0.0.1:99999", good}, "127.0.0.1:99999");
    check_fails({listen().address(), good}, "in use");
}
