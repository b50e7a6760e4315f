// Sends its standard input to an rsocket server, and writes what the server sends to its standard output.
#include "connecting.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>

namespace {

using rsocket::Stream;
using uvrdma::Error;

/// A normal exit would wait for the thread that may still be reading the input.
[[noreturn]] void exit_with(const Error& error) {
    if (error) std::cerr << error.message() << '\n';
    std::_Exit(error ? 1 : 0);
}

Error file_error(const std::string& action, ssize_t result) {
    return {std::errc::io_error, "cannot " + action + ": " + uv_strerror(static_cast<int>(result))};
}

/// Moves one piece at a time in each direction, so the slower end sets the pace. libuv's file calls serve for files,
/// pipes and terminals alike.
class Cat {
public:
    void start(const std::shared_ptr<Stream>& server) {
        server_ = server;
        input_request_.data = this;
        output_request_.data = this;
        read_input();
        read_server();
    }

private:
    void read_input() {
        const uv_buf_t buffer{input_.data(), input_.size()};
        const auto done = [](uv_fs_t* request) { static_cast<Cat*>(request->data)->send_input(); };
        uv_fs_read(uv_default_loop(), &input_request_, STDIN_FILENO, &buffer, 1, -1, done);
    }

    void send_input() {
        const ssize_t size = input_request_.result;
        uv_fs_req_cleanup(&input_request_);
        if (size < 0) exit_with(file_error("read the input", size));
        if (size == 0) {
            server_->shutdown();
            return;
        }
        server_->write({input_.data(), static_cast<std::size_t>(size)}, [this](const Error& error) {
            input_error_ = error;
            if (!error) read_input();
        });
    }

    void read_server() {
        server_->read([this](const Error& error, std::string bytes) {
            if (error) {
                server_->on_close([this](const Error& cause) { exit_with(cause ? cause : input_error_); });
                return;
            }
            output_ = std::move(bytes);
            write_output();
        });
    }

    void write_output() {
        const uv_buf_t buffer{output_.data(), output_.size()};
        const auto done = [](uv_fs_t* request) { static_cast<Cat*>(request->data)->finish_output(); };
        uv_fs_write(uv_default_loop(), &output_request_, STDOUT_FILENO, &buffer, 1, -1, done);
    }

    void finish_output() {
        const ssize_t size = output_request_.result;
        uv_fs_req_cleanup(&output_request_);
        if (size < 0) exit_with(file_error("write the output", size));
        output_.erase(0, static_cast<std::size_t>(size));
        if (output_.empty()) {
            read_server();
        } else {
            write_output();
        }
    }

    std::shared_ptr<Stream> server_;
    std::array<char, 64 * 1024> input_{};
    std::string output_;
    uv_fs_t input_request_{};
    uv_fs_t output_request_{};
    Error input_error_;
};

} // namespace

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: rsocket_cat ADDRESS");
    uvrdma::Session session(uv_default_loop());
    Cat cat;
    rsocket::connect(session, argv[1], [&cat](const Error& error, const std::shared_ptr<Stream>& server) {
        if (error) exit_with(error);
        cat.start(server);
    });
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    throw std::runtime_error("the loop stopped before the stream ended");
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
