// Shows which commands wait for fdatasync, by making that call fail in the target.

#include "interop/nvme/host_rig.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <future>

using namespace test;
using namespace test::nvme;

namespace {

/// It holds for the calling thread, and for the programs that this thread starts.
void make_fdatasync_fail() {
    std::array<sock_filter, 4> filter{{
        {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
        {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_fdatasync},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EIO},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
    }};
    const sock_fprog program{filter.size(), filter.data()};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

} // namespace

TEST_CASE_FIXTURE(HostRig, "what promises durability succeeds only if the file system does") {
    int expected_status = status::success;
    SUBCASE("the file system works") {}
    SUBCASE("the file system fails") {
        expected_status = status::write_fault;
        setenv("UV_USE_IO_URING", "0", 1); // the filter would not see a sync that goes that way
        const auto launch_with_filter = [this] {
            make_fdatasync_fail();
            return launch_target();
        };
        use_target(std::async(std::launch::async, launch_with_filter).get());
    }

    const Attached disk = attach();
    check_write(disk.io, 5, 1);
    const Record write_through = write_command(5, 1).with(field::io_control, 0x4000);
    CHECK(status_of(disk.io, write_through, block_size) == expected_status);
    CHECK(status_of(disk.io, flush_command()) == expected_status);
    CHECK(status_of(disk.admin, configure_command(shutting_down)) == expected_status);
    CHECK(stop_target() == (expected_status == status::success ? 0 : 1));
}
