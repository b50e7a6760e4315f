#include "interop/nvme/host_rig.hpp"

#include <csignal>

namespace test::nvme {

Reply::Reply(const std::string& completion) {
    REQUIRE(completion.size() == 16);
    const Record record{completion};
    result = record.get({0, 8});
    queue_head = record.get({8, 2});
    queue_id = record.get({10, 2});
    command_id = record.get({12, 2});
    status = static_cast<int>((record.get({14, 2}) >> 1) & 0x7ff);
}

HostRig::HostRig() {
    client_options = {.transport = Transport::software, .protocol = Protocol::plain, .receive_count = 32};
    use_target(launch_target());
}

HostRig::~HostRig() {
    // A sanitizer's findings, also leaks, show in the exit status.
    if (target) {
        target->signal(SIGTERM);
        for (int round = 0; round < 6000 && !target->status(); ++round) run_for(10ms); // `await` may throw
        CHECK_MESSAGE(target->status().value_or(-1) == 0, target->output());
    }
    check_file();
}

std::unique_ptr<Child> HostRig::launch_target() const {
    return std::make_unique<Child>(on_transport(Transport::software, target_program, {"127.0.0.1:0", file}));
}

void HostRig::use_target(std::unique_ptr<Child> launched) {
    target = std::move(launched);
    address_ = await_line(*target, "listening on ");
}

int HostRig::stop_target() {
    target->signal(SIGINT);
    const int exit_status = await(*target);
    target.reset();
    return exit_status;
}

Dialled HostRig::request_connection(const Record& request) {
    client_options.private_data = request.bytes;
    return dial(address_);
}

Side& HostRig::open_queue(std::uint16_t queue_id) {
    const Dialled dialled = request_connection(connection_request(queue_id));
    REQUIRE_MESSAGE(!dialled.error, dialled.error);
    Side& queue = connected.emplace_back(dialled.endpoint);
    queue.collect();
    return queue;
}

Reply HostRig::send_connect(Side& queue, const Record& command, const Record& data) {
    std::ranges::copy(data.bytes, memory.begin());
    return run(queue, with_data(queue, command, data.bytes.size()));
}

Reply HostRig::connect_queue(std::uint16_t queue_id, std::uint16_t controller_id) {
    return send_connect(open_queue(queue_id), connect_command(queue_id), connect_data(controller_id));
}

Attached HostRig::attach(std::chrono::milliseconds keep_alive_timeout) {
    Side& admin = open_queue(0);
    const auto milliseconds = static_cast<std::uint64_t>(keep_alive_timeout.count());
    const Record connect = connect_command(0).with(field::keep_alive_ms, milliseconds);
    const Reply reply = send_connect(admin, connect, connect_data(any_controller));
    REQUIRE(reply.status == status::success);
    const auto controller_id = static_cast<std::uint16_t>(reply.result);
    REQUIRE(status_of(admin, configure_command(enabled)) == status::success);
    REQUIRE(connect_queue(1, controller_id).status == status::success);
    return {controller_id, admin, connected.back()};
}

Reply HostRig::send_capsule(Side& queue, const std::string& capsule) {
    INFO("the capsule is ", to_hex(capsule.substr(0, 64)));
    queue.messages.clear();
    queue.send(capsule);
    await_messages(queue, 1);
    return Reply(queue.messages.front());
}

Reply HostRig::run(Side& queue, const Record& command) {
    ++last_command_id_;
    const Reply reply = send_capsule(queue, command.with(field::command_id, last_command_id_).bytes);
    CHECK(reply.command_id == last_command_id_);
    return reply;
}

Record HostRig::with_data(const Side& queue, const Record& command, std::size_t size) const {
    return command.with_memory(region.key(queue).slice(0, size));
}

int HostRig::status_of(Side& queue, const Record& command, std::size_t data_size) {
    return run(queue, data_size == 0 ? command : with_data(queue, command, data_size)).status;
}

Record HostRig::fetch(Side& queue, const Record& command, std::size_t size) {
    const std::string filling(size + 1, '\x5a');
    std::ranges::copy(filling, memory.begin());
    REQUIRE(status_of(queue, command, size) == status::success);
    CHECK(memory[size] == filling.back());
    return {memory.substr(0, size)};
}

void HostRig::check_write(Side& queue, std::uint64_t first_block, std::size_t count) {
    const std::string data = pattern(count * block_size, ++last_seed_);
    std::ranges::copy(data, memory.begin());
    CHECK(status_of(queue, write_command(first_block, count), data.size()) == status::success);
    expected_file.replace(first_block * block_size, data.size(), data);
}

void HostRig::check_read(Side& queue, std::uint64_t first_block, std::size_t count) {
    const Record data = fetch(queue, read_command(first_block, count), count * block_size);
    CHECK((data.bytes == expected_file.substr(first_block * block_size, count * block_size)));
}

void HostRig::check_file() const {
    const std::string contents = contents_of(file);
    CHECK(contents.size() == expected_file.size());
    CHECK((contents == expected_file));
}

} // namespace test::nvme
