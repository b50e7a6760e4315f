#include "addresses.hpp"
#include "check_run.hpp"
#include "commands.hpp"
#include "devices.hpp"

#include <iostream>

namespace tool {
namespace {

using checking::Target;

constexpr const char* check_usage = R"(usage: uvrdma check [ADDRESS]
       uvrdma check --listen [ADDRESS])";

constexpr const char* check_description =
    R"(Runs every operation at several sizes and verifies the bytes, in under a minute. With no ADDRESS it does so on
each device of this machine and on the software transport; with one, against "uvrdma check --listen" there.
The output is made to be pasted into a bug report. The exit status is 1 if anything fails.

It tries messages, writes and reads from 1 byte to 1.5 MiB, both atomic operations, and that a right key is refused
with a wrong address. With no ADDRESS and no secret, it also tries immediate data and multicast. In the table,
"absent" is an operation that the device does not have, which is no failure, and "not run" means that the connection
was lost for good.)";

constexpr std::chrono::milliseconds time_for_all = 50s;

void print_heading() {
    uv_utsname_t system{};
    uv_os_uname(&system);
    std::cout << version_line() << system.sysname << ' ' << system.release << ' ' << system.machine << '\n';
}

/// Lists this machine's targets. It prints the ports that cannot be tried, and sets `passed` to false for a fault.
std::vector<Target> find_local_targets(Options options, bool& passed) {
    const Transport wanted =
        options.transport == Transport::automatic ? transport_from_environment() : options.transport;
    std::vector<Target> targets;
    if (wanted != Transport::software) {
        options.transport = Transport::verbs;
        const LocalPorts ports = find_local_ports();
        for (const auto& [name, address] : ports.ready) {
            targets.push_back({name + ", at " + address.host(), address.with_port(0).to_string(), options, true});
        }
        for (const std::string& reason : ports.idle) std::cout << "skipped: " << reason << '\n';
        for (const std::string& fault : ports.faults) std::cout << "FAIL " << fault << '\n';
        const bool lacks_demanded_device = wanted == Transport::verbs && targets.empty();
        if (lacks_demanded_device) std::cout << "FAIL ";
        if (targets.empty()) std::cout << "no RDMA device was tried\n";
        if (lacks_demanded_device || !ports.faults.empty()) passed = false;
    }
    if (wanted != Transport::verbs) {
        options.transport = Transport::software;
        targets.push_back({"software, at 127.0.0.1", "127.0.0.1:0", options, true});
    }
    return targets;
}

coro::Task<> check_targets(Program& program, std::vector<Target> targets, bool& passed) {
    const std::uint64_t began_ms = uv_now(Program::loop());
    for (std::size_t index = 0; index < targets.size(); ++index) {
        const auto time_spent = std::chrono::milliseconds(uv_now(Program::loop()) - began_ms);
        const auto time_left = std::max(time_for_all - time_spent, 0ms);
        const auto targets_left = static_cast<int>(targets.size() - index);
        checking::TargetCheck target_check(program.session, targets[index], time_left / targets_left);
        const bool target_has_passed = co_await target_check.run_trials();
        if (!target_has_passed) passed = false;
    }
    std::cout << "\nresult: " << (passed ? "pass" : "FAIL") << std::endl;
    program.finish();
}

int run_check(std::span<char*> words) {
    CommandOptions options;
    bool listens = false;
    const std::vector<Flag> flags{switch_flag("listen", "be the server of a check from another machine", listens)};
    const std::vector<std::string> operands =
        parse_command_line({check_command, 0, 1, with_connection_flags(options, flags)}, words);
    const std::string operand = operands.empty() ? ":" : operands.front();
    const std::string address = read_address(operand, listens ? Side::listening : Side::connecting);

    bool passed = true;
    Program program(options.session);
    if (listens) {
        const Listener listener = checking::serve(program.session, address, options, announce_encryption);
        program.announce_server(listener.address());
        return program.run();
    }
    program.session.on_log(warn);
    print_heading();
    std::vector<Target> targets{{"against " + address, address, options, false}};
    if (operands.empty()) targets = find_local_targets(options, passed);
    for (Target& target : targets) target.has_secret = options.session.secret.has_value();
    coro::spawn(program.session, check_targets(program, std::move(targets), passed));
    const int status = program.run();
    if (status != 0) return status;
    return passed ? 0 : 1;
}

} // namespace

const Command check_command{"check", "run every operation with verified bytes, and print a report", check_usage,
                            check_description, run_check};

} // namespace tool
