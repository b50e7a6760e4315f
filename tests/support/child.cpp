#include "support/child.hpp"

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace test {

std::string built(const std::string& program) {
    std::array<char, 4096> path{};
    std::size_t size = path.size();
    uv_exepath(path.data(), &size);
    std::filesystem::path folder = std::filesystem::path(path.data()).parent_path();
    while (folder.has_relative_path() && folder.filename() != "tests") folder = folder.parent_path();
    return (folder.parent_path() / program).string();
}

Child::Child(std::vector<std::string> command) {
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    // A pipe would stop the child whenever the test does not read.
    const std::string name_pattern = (std::filesystem::temp_directory_path() / "output-XXXXXX").string();
    uv_fs_t request{};
    const uv_file output = uv_fs_mkstemp(nullptr, &request, name_pattern.c_str(), nullptr);
    output_path_ = request.path;
    uv_fs_req_cleanup(&request);
    if (output < 0) throw std::runtime_error("cannot make " + name_pattern + ": " + uv_strerror(output));
    const uv_stdio_container_t to_output{UV_INHERIT_FD, {.fd = output}};
    std::array streams{uv_stdio_container_t{}, to_output, to_output};

    uv_process_options_t options{};
    options.file = arguments[0];
    options.args = arguments.data();
    options.stdio = streams.data();
    options.stdio_count = streams.size();
    options.exit_cb = [](uv_process_t* process, std::int64_t code, int signal) {
        static_cast<Child*>(process->data)->status_ = signal == 0 ? static_cast<int>(code) : 128 + signal;
    };
    uv_loop_init(&loop_);
    process_.data = this;
    const int error = uv_spawn(&loop_, &process_, &options);
    uv_fs_close(nullptr, &request, output, nullptr);
    if (error == 0) return;
    release();
    throw std::runtime_error("cannot run " + command[0] + ": " + uv_strerror(error));
}

Child::~Child() {
    signal(SIGKILL);
    uv_run(&loop_, UV_RUN_DEFAULT);
    release();
}

void Child::release() {
    uv_close(reinterpret_cast<uv_handle_t*>(&process_), nullptr);
    uv_run(&loop_, UV_RUN_DEFAULT);
    uv_loop_close(&loop_);
    std::remove(output_path_.c_str());
}

std::string Child::output() const {
    std::ostringstream text;
    text << std::ifstream(output_path_).rdbuf();
    return text.str();
}

std::optional<int> Child::status() {
    uv_run(&loop_, UV_RUN_NOWAIT);
    return status_;
}

void Child::signal(int number) const {
    if (!status_) uv_kill(id(), number); // afterwards, the id may be another process's
}

} // namespace test
