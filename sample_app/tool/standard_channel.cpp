#include "channel.hpp"
#include "system.hpp"

#include <system_error>
#include <thread>

namespace tool {
namespace {

/// Other processes share the standard files, and would lose bytes if those were made non-blocking. So each file has a
/// thread for its blocking calls. libuv's pool would not do, because the process waits for that when it exits.
class StandardChannel final : public Channel {
public:
    explicit StandardChannel(int descriptor)
        : file_(descriptor == 0 ? "standard input" : "standard output", descriptor),
          is_terminal_(uv_guess_handle(descriptor) == UV_TTY) {
        if (const int status = uv_sem_init(&call_is_ready_, 0)) throw uv_error(status, file_.path());
    }

    /// The thread comes first. It keeps the channel for good, as the handle needs once the loop knows it.
    void start() {
        start_thread();
        const auto on_result = [](uv_async_t* handle) { static_cast<StandardChannel*>(handle->data)->finish_call(); };
        const int status = uv_async_init(Program::loop(), &result_is_ready_, on_result);
        if (status != 0) throw uv_error(status, file_.path());
        result_is_ready_.data = this;
        set_reset_on_close(uv_get_osfhandle(file_.descriptor()), true);
    }

    void read(OnRead done) override {
        constexpr std::size_t max_read_size = 256 << 10;
        read_buffer_.resize(max_read_size);
        const auto read_some = [this] {
            // A job in the background is stopped as soon as it reads from its terminal.
            if (is_terminal_) wait_until(Readiness::readable, file_);
            bytes_read_ = file_.read_some(std::as_writable_bytes(std::span(read_buffer_)));
        };
        bytes_read_ = 0;
        start_call(read_some, [this, done = std::move(done)](const Error& error) mutable {
            done(error, {read_buffer_.data(), bytes_read_});
        });
    }

    void write(Buffer data, Completion done) override {
        has_written_ = true;
        start_call([this, data = std::move(data)] { file_.write(data.bytes()); }, std::move(done));
    }

    void shutdown(Completion done) override {
        const auto end_writing = [this] {
            if (!stores_bytes(file_)) {
                send_end_of_file(file_);
            } else if (has_written_) {
                file_.sync();
            }
        };
        start_call(end_writing, std::move(done));
    }

    void close(bool failed) override { set_reset_on_close(uv_get_osfhandle(file_.descriptor()), failed); }

private:
    void start_thread() try {
        std::thread([this, owner = shared_from_this()] { make_calls(); }).detach();
    } catch (const std::system_error&) {
        throw Error(std::errc::resource_unavailable_try_again,
                    "this process cannot start a thread for " + file_.path());
    }

    /// This is the whole life of the channel's thread.
    [[noreturn]] void make_calls() {
        while (true) {
            uv_sem_wait(&call_is_ready_);
            try {
                call_();
            } catch (const Error& error) {
                result_ = error;
            }
            uv_async_send(&result_is_ready_);
        }
    }

    void start_call(Callback<void()> call, Completion done) {
        call_ = std::move(call);
        done_ = std::move(done);
        uv_sem_post(&call_is_ready_);
    }

    void finish_call() {
        call_ = {};
        Completion done = std::exchange(done_, {});
        done(std::exchange(result_, {}));
    }

    File file_;
    bool is_terminal_;
    uv_sem_t call_is_ready_{};
    uv_async_t result_is_ready_{};
    Completion done_;
    // From `start_call` until `finish_call`, these belong to the channel's thread.
    Callback<void()> call_;
    Error result_;
    std::string read_buffer_;
    std::size_t bytes_read_ = 0;
    bool has_written_ = false;
};

} // namespace

ChannelPtr open_standard_channel(int descriptor) {
    auto channel = std::make_shared<StandardChannel>(descriptor);
    channel->start();
    return channel;
}

} // namespace tool
