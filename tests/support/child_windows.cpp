#include "support/child.hpp"

#include <uv.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace test {

struct Child::Process {
    uv_loop_t loop{};
    uv_process_t handle{};
    std::string output_path;
};

std::string built(const std::string& program) {
    std::array<char, 1024> path{};
    std::size_t size = path.size();
    uv_exepath(path.data(), &size);
    return (std::filesystem::path(path.data()).parent_path().parent_path() / program).string();
}

Child::Child(std::vector<std::string> command) : process_(std::make_unique<Process>()) {
    if (command[0] == "env") command.erase(command.begin(), command.begin() + 2); // there is only one transport
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    uv_fs_t request{};
    const int output =
        uv_fs_mkstemp(nullptr, &request, (std::filesystem::temp_directory_path() / "XXXXXX").string().c_str(), nullptr);
    process_->output_path = request.path;
    uv_fs_req_cleanup(&request);
    std::array<uv_stdio_container_t, 3> streams{};
    streams[1].flags = streams[2].flags = UV_INHERIT_FD;
    streams[1].data.fd = streams[2].data.fd = output;

    uv_process_options_t options{};
    options.file = arguments[0];
    options.args = arguments.data();
    options.stdio = streams.data();
    options.stdio_count = 3;
    options.exit_cb = [](uv_process_t* own, std::int64_t code, int) {
        static_cast<Child*>(own->data)->status_ = static_cast<int>(code);
    };
    uv_loop_init(&process_->loop);
    process_->handle.data = this;
    const int status = uv_spawn(&process_->loop, &process_->handle, &options);
    uv_fs_close(nullptr, &request, output, nullptr);
    if (status != 0) throw std::runtime_error("cannot run " + command[0] + ": " + uv_strerror(status));
    id_ = process_->handle.pid;
}

Child::~Child() {
    if (!status()) signal(SIGKILL);
    uv_run(&process_->loop, UV_RUN_DEFAULT);
    uv_close(reinterpret_cast<uv_handle_t*>(&process_->handle), nullptr);
    uv_run(&process_->loop, UV_RUN_DEFAULT);
    uv_loop_close(&process_->loop);
    std::remove(process_->output_path.c_str());
}

std::string Child::output() const {
    std::ostringstream text;
    text << std::ifstream(process_->output_path).rdbuf();
    return text.str();
}

std::optional<int> Child::status() {
    uv_run(&process_->loop, UV_RUN_NOWAIT);
    return status_;
}

void Child::signal(int number) const {
    uv_process_kill(&process_->handle, number);
}

} // namespace test
