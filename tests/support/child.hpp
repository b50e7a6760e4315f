#pragma once

#include <uv.h>

#include <optional>
#include <string>
#include <vector>

namespace test {

/// The path of a program of this build, given from the build folder.
std::string built(const std::string& program);

/// A program that the test runs. It is killed when this is destroyed.
class Child {
public:
    /// `command` is searched in PATH.
    explicit Child(std::vector<std::string> command);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child();

    uv_pid_t id() const { return process_.pid; }
    /// What it has written so far, to stdout and stderr.
    std::string output() const;
    /// What follows `prefix` on a finished line of its output.
    std::optional<std::string> line_after(const std::string& prefix) const {
        const std::string text = output();
        const std::size_t start = text.find(prefix);
        const std::size_t end = text.find('\n', start);
        if (end == std::string::npos) return std::nullopt;
        return text.substr(start + prefix.size(), end - start - prefix.size());
    }
    /// Its exit code, or 128 and the signal; null while it runs.
    std::optional<int> status();
    void signal(int number) const;

private:
    void release();

    uv_loop_t loop_{}; ///< Its own, so that the test's loop has no handle but the library's.
    uv_process_t process_{};
    std::string output_path_;
    std::optional<int> status_;
};

} // namespace test
