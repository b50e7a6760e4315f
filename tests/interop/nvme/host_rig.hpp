#pragma once

#include "interop/nvme/capsules.hpp"
#include "support/rig.hpp"
#include "support/temporary_folder.hpp"

namespace test::nvme {

constexpr const char* target_program = "sample_app/nvme_target/nvme_target";
constexpr std::size_t max_transfer = 128 * KiB;
constexpr std::size_t max_blocks = max_transfer / block_size;
constexpr std::size_t disk_blocks = 4096;

struct Reply {
    explicit Reply(const std::string& completion);

    std::uint64_t result;
    std::uint64_t queue_head;
    std::uint64_t queue_id;
    std::uint64_t command_id;
    int status;
};

/// An enabled controller with one I/O queue.
struct Attached {
    std::uint16_t controller_id;
    Side& admin;
    Side& io;
};

/// Runs nvme_target on a file of its own, and plays its host on the software transport.
/// Every test ends by comparing the whole file with `expected_file`, and by checking how the target exits.
class HostRig : public Rig {
public:
    HostRig();
    ~HostRig();

    std::unique_ptr<Child> launch_target() const;
    /// Puts it in the place of the earlier one, and waits until it listens.
    void use_target(std::unique_ptr<Child> launched);
    /// Returns its exit status.
    int stop_target();

    Dialled request_connection(const Record& request);
    /// A connection that has sent no command yet.
    Side& open_queue(std::uint16_t queue_id);
    Reply send_connect(Side& queue, const Record& command, const Record& data);
    /// The same on a new connection, with nothing unusual.
    Reply connect_queue(std::uint16_t queue_id, std::uint16_t controller_id);
    Attached attach(std::chrono::milliseconds keep_alive_timeout = 0ms);

    /// Sends the bytes as they are, and waits for one completion.
    Reply send_capsule(Side& queue, const std::string& capsule);
    /// Gives the command a new id, and checks that the completion has it.
    Reply run(Side& queue, const Record& command);
    /// `command`, with the first `size` bytes of `memory` for its data.
    Record with_data(const Side& queue, const Record& command, std::size_t size) const;
    int status_of(Side& queue, const Record& command, std::size_t data_size = 0);
    /// The data of a command that must succeed.
    Record fetch(Side& queue, const Record& command, std::size_t size);

    /// Writes new bytes, and notes them in `expected_file`.
    void check_write(Side& queue, std::uint64_t first_block, std::size_t count);
    void check_read(Side& queue, std::uint64_t first_block, std::size_t count);
    void check_file() const;

    TemporaryFolder folder;
    /// It ends with a part of a block, which the target must leave alone.
    std::string expected_file = pattern(disk_blocks * block_size + 100);
    std::string file = folder.add_file("disk.img", expected_file);
    std::string memory = pattern(8 * max_transfer, 2);
    Region region = client_session->expose(memory, Access::read_write);
    std::unique_ptr<Child> target;

private:
    std::string address_;
    std::uint16_t last_command_id_ = 0;
    std::uint64_t last_seed_ = 100;
};

} // namespace test::nvme
