#include "support/child.hpp"

#include <array>
#include <csignal>
#include <filesystem>
#include <spawn.h>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace test {

std::string built(const std::string& program) {
    std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    while (folder.has_relative_path() && folder.filename() != "tests") folder = folder.parent_path();
    return folder.parent_path() / program;
}

Child::Child(std::vector<std::string> command) : output_(memfd_create("output", MFD_CLOEXEC)) {
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all); // a shell's background job inherits an ignored SIGINT
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    const int error = posix_spawnp(&id_, arguments[0], &actions, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error == 0) return;
    close(output_);
    throw std::system_error(error, std::generic_category(), "cannot run " + command[0]);
}

Child::~Child() {
    if (!status()) {
        signal(SIGKILL);
        waitpid(id_, nullptr, 0);
    }
    close(output_);
}

std::string Child::output() const {
    std::string text;
    std::array<char, 4096> piece{};
    while (true) {
        const ssize_t size = pread(output_, piece.data(), piece.size(), static_cast<off_t>(text.size()));
        if (size <= 0) return text;
        text.append(piece.data(), static_cast<std::size_t>(size));
    }
}

std::optional<int> Child::status() {
    int raw = 0;
    if (!status_ && waitpid(id_, &raw, WNOHANG) == id_) {
        status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
    }
    return status_;
}

void Child::signal(int number) const {
    kill(id_, number);
}

} // namespace test
