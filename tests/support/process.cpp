#include "support/process.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace test {
namespace {

bool is_asleep(const std::filesystem::path& thread) {
    std::ifstream file(thread / "stat");
    std::string line;
    std::getline(file, line);
    return line.find(") S ") != std::string::npos;
}

bool is_other_thread_awake(const std::filesystem::directory_entry& thread) {
    return thread.path().filename() != std::to_string(gettid()) && !is_asleep(thread.path());
}

} // namespace

std::set<int> open_descriptors() {
    std::set<int> found;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        found.insert(std::stoi(entry.path().filename()));
    }
    std::erase_if(found, [](int descriptor) { return fcntl(descriptor, F_GETFD) < 0; }); // the iterator's own
    return found;
}

void allow_most_descriptors() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

std::size_t status_of(const std::string& field, pid_t process) {
    std::ifstream status("/proc/" + (process == 0 ? "self" : std::to_string(process)) + "/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(field + ":")) return std::stoul(line.substr(field.size() + 1));
    }
    throw std::runtime_error("the process has no " + field);
}

std::size_t heap_in_use() {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

pid_t fork_at_rest() {
    while (std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"), is_other_thread_awake)) {
        usleep(1000);
    }
    return fork();
}

int signal_that_ends(const std::function<void()>& body) {
    const pid_t child = fork_at_rest();
    if (child == 0) {
        const rlimit none{0, 0};
        setrlimit(RLIMIT_CORE, &none);
        static_cast<void>(std::signal(SIGABRT, SIG_DFL)); // not doctest's handler
        std::set_terminate(std::abort);
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        body();
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

std::string shell(const std::string& command) {
    FILE* pipe =
        popen(command.c_str(), "re"); // NOLINT(cert-env33-c,bugprone-command-processor): the tests' own commands
    if (!pipe) throw std::runtime_error("cannot run " + command);
    std::string output;
    for (int character = 0; (character = std::fgetc(pipe)) != EOF;) output += static_cast<char>(character);
    if (pclose(pipe) != 0) throw std::runtime_error(command + " failed: " + output);
    return output;
}

bool listens_for_rdma(pid_t process, const std::string& port) {
    const bool is_shown = shell("rdma resource show cm_id state LISTEN").find(":" + port) != std::string::npos;
    // The kernel shows that state before the driver listens, so the call must have returned as well.
    return is_shown && is_asleep("/proc/" + std::to_string(process));
}

} // namespace test
