// uDAPL's dtest, unmodified, as a peer. It runs in the lab.

#include "announcement.hpp"
#include "devices/lab.hpp"
#include "peer.hpp"

#include <filesystem>
#include <fstream>

using namespace test;
using dtest::Role;

namespace {

const std::string provider = "lab";

struct DtestRig : LabRig {
    DtestRig() {
        const LabDevice& device = on_each_device();
        std::ofstream(providers_file) << provider << " u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \""
                                      << device.interface << " 0\" \"\"\n";
        server_options = dtest::options_for(Role::server);
        client_options = dtest::options_for(Role::client);
    }
    DtestRig(const DtestRig&) = delete;
    ~DtestRig() { std::filesystem::remove(providers_file); }

    std::string address() const { return host + ":" + std::to_string(dtest::rdma_port); }

    /// It reports each step at once, for the test to wait on. meson.build gives the reason for its priority.
    std::vector<std::string> dtest_command(Role role) const {
        std::vector<std::string> command{"chrt", "--idle", "0", "env", "DAT_OVERRIDE=" + providers_file};
        command.insert(command.end(), {"stdbuf", "-oL", "dtest", "-v", "-P", provider});
        command.insert(command.end(), {"-b", std::to_string(dtest::block_size), "-B", "10"});
        if (role == Role::client) command.insert(command.end(), {"-h", host});
        return command;
    }

    void require_success(const coro::Task<>& task, const Child& program) {
        INFO(program.output());
        run_until([&] { return task.is_done(); });
        REQUIRE_MESSAGE(!task.error(), task.error());
    }

    /// dtest exits with 0 after a failure too, so only its output counts.
    void check_passes(Child& program) {
        const int status = await(program);
        INFO(program.output(), "It ended with the status ", status);
        CHECK(program.line_after("RDMA write buffer contains: ") == "written by uvrdma");
        CHECK(program.line_after("RDMA read buffer contains: ") == "read from uvrdma");
        CHECK(program.line_after("DAPL Test Complete. ") == "PASSED");
    }

    std::string providers_file = std::filesystem::temp_directory_path() / "dtest-providers.conf";
};

bool has_posted_its_receives(const Child& program) {
    const std::string output = program.output();
    const std::size_t last = output.find("Pre-posting Receive Message Buffer[" + std::to_string(dtest::ping_count - 1));
    return output.find("Posted Receive Message Buffer", last) != std::string::npos;
}

} // namespace

TEST_CASE_FIXTURE(DtestRig, "dtest passes as the client") {
    listen_at(address());
    const dtest::Announcer announcer(host);
    Child client(dtest_command(Role::client));
    INFO(client.output());
    poll_until([&] { return announcer.try_to_tell(dtest::make_announcement(host, provider)); });
    run_until([&] { return !accepted.empty(); });

    dtest::Peer server(*server_session, accepted.back(), Role::server);
    require_success(server.write_and_read(), client);
    require_success(server.ping_pong(), client);
    check_passes(client);
}

TEST_CASE_FIXTURE(DtestRig, "dtest passes as the server") {
    Child server(dtest_command(Role::server));
    INFO(server.output());
    std::optional<std::string> announcement;
    poll_until([&] {
        announcement = dtest::fetch_announcement(host);
        return announcement.has_value();
    });
    // dtest does not clear the bytes behind the text.
    const std::string expected = dtest::make_announcement(host, provider);
    CHECK(announcement->starts_with(expected.substr(0, expected.find('\0') + 1)));
    await_line(server, "Server waiting for connect request");
    const Dialled dialled = dial(address());
    REQUIRE_MESSAGE(!dialled.error, dialled.error);

    dtest::Peer client(*client_session, dialled.endpoint, Role::client);
    require_success(client.write_and_read(), server);
    poll_until([&] { return has_posted_its_receives(server); });
    require_success(client.ping_pong(), server);
    check_passes(server);
}
