#include "devices/lab.hpp"
#include "support/process.hpp"

using namespace test;

namespace {

/// What `uvrdma info` says after `fault`, whose mounts are its own. Its exit status must be 0.
std::string info_after(const std::string& fault, const std::string& runner = "", const std::string& arguments = "") {
    const std::string info = runner + " " + built("sample_app/tool/uvrdma") + " info " + arguments;
    return shell("unshare --mount sh -ec '" + fault + "; " + info + "' 2>&1");
}

/// What `uvrdma info --check` says after `fault`, followed by its exit status.
std::string info_check_after(const std::string& fault, const std::string& runner = "") {
    return info_after(fault, runner, "--check && echo exit status 0 || echo exit status $?");
}

void check_says(const std::string& output, std::initializer_list<const char*> parts) {
    for (const std::string part : parts) CHECK_MESSAGE(contains(output, part), output, " lacks ", part);
}

} // namespace

TEST_CASE("info lists devices, ports, addresses and limits, and the transport of an address") {
    const std::string output = info_after("true", "", iwarp.host);
    check_says(output,
               {"rxe0", "RoCE, active", "192.0.2.1 (roce0)", "fd00:1::1 (roce0)", "atomics: yes", "iWARP, active",
                "198.51.100.1 (iwarp0)", "connections", "gets verbs, because the device siw0"});
    CHECK_MESSAGE(!contains(output, "problem"), output);
    check_says(info_after("true", "", "203.0.113.9:1"), {"gets software, because no RDMA device leads there"});
}

TEST_CASE("info --check exits with 1 if it names a problem, and else with 0") {
    check_says(info_check_after("true"), {"rxe0", "exit status 0\n"});
    check_says(info_check_after("mount -t tmpfs none /sys/class/infiniband"), {"problem: no RDMA", "exit status 1\n"});
    check_says(info_check_after("mount -t tmpfs none /etc/libibverbs.d"), {"problem: rxe0", "exit status 1\n"});
    check_says(info_check_after("true", "prlimit --memlock=65536"), {"64 KiB is low", "exit status 1\n"});
}

TEST_CASE("info names the cure for each usual fault") {
    const std::string nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    check_says(info_after("mount -t tmpfs none /sys/class/infiniband"), {"no RDMA device", "rdma link add"});
    check_says(info_after("mount -t tmpfs none /etc/libibverbs.d"), {"rxe0: no provider", "ibverbs-providers"});
    check_says(info_after("mount -t tmpfs none /dev/infiniband"), {"is missing", "--device /dev/infiniband"});
    check_says(info_after("mount -t tmpfs -o mode=700 none /dev/infiniband", nobody), {"no permission", "chmod"});
    check_says(info_after("true", "prlimit --memlock=65536 " + nobody), {"64 KiB is low", "LimitMEMLOCK"});

    shell("ip link add bare0 type dummy && ip link set bare0 addrgenmode none && rdma link add rxe9 type rxe netdev "
          "bare0");
    check_says(info_after("true"), {"rxe9 port 1 is down", "ip link set"});
    check_says(info_after("ip link set bare0 up; sleep 1"), {"rxe9 port 1 has no IP address", "ip address add"});
    shell("rdma link delete rxe9 && ip link delete bare0");
}
