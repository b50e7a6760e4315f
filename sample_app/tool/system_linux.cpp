#include "system.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>

namespace tool {
namespace {

FileMode limit_by_file(FileMode mode, const std::string& path) {
    const FileCall call(uv_fs_stat, path.c_str());
    return call.result == 0 ? mode & static_cast<FileMode>(call.request.statbuf.st_mode) : mode;
}

/// The file's present mode is within the one that it was made with, and has the umask applied too.
void limit_permissions(const File& file, const std::string& replaced) {
    const FileMode present = mode_for_copy(file);
    const FileMode allowed = limit_by_file(present, replaced);
    if (allowed == present) return;
    FileCall(uv_fs_fchmod, file.descriptor(), static_cast<int>(allowed)).result_or_throw(file.path());
}

constexpr const char* own_descriptors = "/proc/self/fd/";

bool is_open_as(int descriptor, const uv_stat_t& status) {
    const FileCall call(uv_fs_fstat, descriptor);
    const uv_stat_t& other = call.request.statbuf;
    return call.result == 0 && other.st_dev == status.st_dev && other.st_ino == status.st_ino;
}

/// Closes the file and keeps its number in use, because libuv aborts if it gets that of a standard file.
void replace_with_null_device(int descriptor) {
    const int null_device = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null_device < 0) return; // the file then closes with the process
    dup2(null_device, descriptor);
    close(null_device);
}

/// A shell may pass a pipe under a second number, as Bash does for ">(command)".
/// Standard error stays, because a failure may still have to be told.
void close_duplicates(const uv_stat_t& pipe) {
    std::error_code no_proc;
    for (const auto& entry : std::filesystem::directory_iterator(own_descriptors, no_proc)) {
        const int descriptor = std::stoi(entry.path().filename());
        if (descriptor > STDERR_FILENO && is_open_as(descriptor, pipe)) replace_with_null_device(descriptor);
    }
}

/// Starts a shell that waits for the end of its input, and then removes the files that begin with `prefix`.
bool spawn_remover(int input, const std::string& prefix) {
    posix_spawn_file_actions_t actions{};
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    // It must outlive the signals that go to the whole process group, or to all processes of a service.
    sigset_t all_signals{};
    sigfillset(&all_signals);
    posix_spawnattr_t attributes{};
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    const char* script = R"(trap "" HUP INT TERM; read -r nothing; command -p rm -f -- "$1"*.part)";
    const std::array<const char*, 6> words{"sh", "-c", script, "sh", prefix.c_str(), nullptr};
    const int status =
        posix_spawn(nullptr, "/bin/sh", &actions, &attributes, const_cast<char**>(words.data()), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return status == 0;
}

/// A process that is killed cannot remove its hidden files, so another one does. A receiver has only one folder.
/// Without a shell the copy goes on all the same.
void remove_hidden_files_at_death(const std::string& folder) {
    static bool is_arranged = false;
    std::array<int, 2> ends{};
    if (is_arranged || pipe2(ends.data(), O_CLOEXEC) != 0) return;
    const auto [reading, writing] = ends;
    is_arranged = spawn_remover(reading, hidden_path_prefix(folder));
    close(reading);
    // Otherwise the kernel closes it, at the end of this process.
    if (!is_arranged) close(writing);
}

/// Gives a name to a file that has none. It never replaces a file. Returns a libuv status.
int link_unnamed(const File& file, const std::string& path) {
    const std::string source = own_descriptors + std::to_string(file.descriptor());
    return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0 ? 0 : -errno;
}

} // namespace

std::vector<std::string> read_command_line(std::span<char*> words_of_main) {
    return {words_of_main.begin(), words_of_main.end()};
}

void wait_until(Readiness wanted, const File& file) {
    const short events = wanted == Readiness::readable ? POLLIN : POLLOUT;
    pollfd watched{file.descriptor(), events, 0};
    while (poll(&watched, 1, -1) < 0) {
        if (errno != EINTR) throw uv_error(-errno, file.path());
    }
}

bool stores_bytes(const File& file) {
    const uv_stat_t status = file.status();
    return has_type(status, S_IFREG) || has_type(status, S_IFBLK);
}

void send_end_of_file(const File& output) {
    const uv_stat_t status = output.status();
    const bool is_socket = has_type(status, S_IFSOCK);
    // Some shells use a local socket as a pipe, and their next command may write to it. A shutdown would stop that.
    const bool is_connection =
        is_socket && (uv_guess_handle(output.descriptor()) == UV_TCP || is_open_as(STDIN_FILENO, status));
    if (is_connection) {
        const bool has_failed = shutdown(output.descriptor(), SHUT_WR) != 0;
        if (has_failed && errno != ENOTCONN) throw uv_error(-errno, output.path());
    } else if (is_socket || has_type(status, S_IFIFO)) {
        close_duplicates(status);
        replace_with_null_device(output.descriptor());
    }
}

bool is_standard_error_a_connection() {
    const FileCall errors(uv_fs_fstat, STDERR_FILENO);
    const uv_stat_t& status = errors.request.statbuf;
    return errors.result == 0 && has_type(status, S_IFSOCK) && is_open_as(STDIN_FILENO, status);
}

FileMode mode_for_copy(const File& file) {
    return static_cast<FileMode>(file.status().st_mode) & permission_bits;
}

File create_temporary_file(const Destination& destination, const std::string& hidden_path) {
    const FileMode mode = limit_by_file(destination.mode, destination.path());
    // A file without a name can get one only through /proc.
    if (is_folder(own_descriptors)) {
        const int unnamed = open(destination.folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
        if (unnamed >= 0) return {destination.name, unnamed};
    }
    // NFS and FAT, among others, have no files without a name. Any other cause of the failure shows again here.
    remove_hidden_files_at_death(destination.folder);
    const int hidden = open(hidden_path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (hidden < 0) throw uv_error(-errno, destination.name);
    return {destination.name, hidden};
}

void give_name(const File& file, const Destination& destination, const std::string& hidden_path) {
    const std::string path = destination.path();
    if (destination.may_replace) limit_permissions(file, path);
    file.sync();

    // A link never replaces a file that has appeared meanwhile. A rename does, and needs a name to start from.
    if (!path_exists(hidden_path)) {
        if (link_unnamed(file, path) == 0) return;
        destination.check_name_is_free();
        remove_hidden_files_at_death(destination.folder);
        const int status = link_unnamed(file, hidden_path);
        if (status != 0) throw uv_error(status, destination.name);
    } else if (link(hidden_path.c_str(), path.c_str()) == 0) {
        unlink(hidden_path.c_str());
        return;
    }
    // The link may also have failed because the file system has none.
    destination.check_name_is_free();
    FileCall(uv_fs_rename, hidden_path.c_str(), path.c_str()).result_or_throw(destination.name);
}

void try_closing(const File& file) {
    const int copy = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || close(copy) != 0) throw uv_error(-errno, file.path());
}

void sync_name(const File& file, const std::string& folder) {
    const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        const File opened(folder, descriptor);
        if (fsync(descriptor) == 0) return;
        if (errno != EINVAL) throw uv_error(-errno, folder);
    }
    // A folder may allow writing but not reading, and some file systems cannot sync a folder alone.
    if (syncfs(file.descriptor()) != 0) throw uv_error(-errno, folder);
}

} // namespace tool
