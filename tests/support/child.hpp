#pragma once

#include <memory>
#include <optional>
#include <string>
#include <sys/types.h>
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

    pid_t id() const { return id_; }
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
#ifdef _WIN32
    struct Process;
    std::unique_ptr<Process> process_;
#else
    int output_;
#endif
    pid_t id_ = 0;
    std::optional<int> status_;
};

} // namespace test
