#include "channel.hpp"

#include <bit>

namespace tool {
namespace {

constexpr std::size_t file_read_size = 256 << 10;
constexpr std::size_t stream_read_size = 64 << 10;

/// A libuv request together with its callback. It frees itself when the request ends.
template <class UvRequest> class OwnedRequest {
public:
    using Done = Callback<void(UvRequest*, int)>;

    /// `submit` passes the request to libuv and returns libuv's status. If that fails, `done` runs at once.
    template <class Submit> static void start(Submit submit, Done done) {
        auto* owner = new OwnedRequest(std::move(done));
        const int status = submit(&owner->request_);
        if (status < 0) finish(&owner->request_, status);
    }

    /// This is the callback that libuv must be given.
    static void finish(UvRequest* request, int status) {
        const std::unique_ptr<OwnedRequest> owner(static_cast<OwnedRequest*>(request->data));
        owner->done_(request, status);
    }

private:
    explicit OwnedRequest(Done done) : done_(std::move(done)) { request_.data = this; }

    UvRequest request_{};
    Done done_;
};

using ConnectRequest = OwnedRequest<uv_connect_t>;
using FileRequest = OwnedRequest<uv_fs_t>;
using ShutdownRequest = OwnedRequest<uv_shutdown_t>;
using WriteRequest = OwnedRequest<uv_write_t>;

uv_buf_t as_uv_buffer(std::span<std::byte> bytes) {
    return uv_buf_init(reinterpret_cast<char*>(bytes.data()), static_cast<unsigned>(bytes.size()));
}

Error error_of(std::int64_t status, const std::string& name) {
    return status < 0 ? uv_error(status, name) : Error();
}

uv_os_sock_t socket_of(const uv_any_handle& handle) {
    uv_os_fd_t descriptor{};
    if (uv_fileno(&handle.handle, &descriptor) != 0) return static_cast<uv_os_sock_t>(-1);
    return std::bit_cast<uv_os_sock_t>(descriptor);
}

/// Chooses what a TCP peer sees when the socket closes, also at the death of this process.
/// It has no effect on a handle that is not a socket.
void set_reset_on_close(const uv_any_handle& handle, bool resets) {
    linger choice{};
    choice.l_onoff = resets ? 1 : 0;
    setsockopt(socket_of(handle), SOL_SOCKET, SO_LINGER, reinterpret_cast<const char*>(&choice), sizeof choice);
}

/// Returns the libuv status of an error that no call has reported yet, or 0 if the handle is not a socket.
int take_socket_error(const uv_any_handle& handle) {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(socket_of(handle), SOL_SOCKET, SO_ERROR, reinterpret_cast<char*>(&error), &size);
    return error == 0 ? 0 : uv_translate_sys_error(error);
}

bool is_disconnected(const uv_tcp_t& socket) {
    sockaddr_storage peer{};
    int size = sizeof peer;
    return uv_tcp_getpeername(&socket, reinterpret_cast<sockaddr*>(&peer), &size) == UV_ENOTCONN;
}

class FileChannel final : public Channel {
public:
    FileChannel(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

    void read(OnRead done) override {
        read_buffer_.resize(file_read_size);
        auto on_read = [this, done = std::move(done)](int result) mutable {
            const auto size = static_cast<std::size_t>(std::max(result, 0));
            done(error_of(result, name_), {read_buffer_.data(), size});
        };
        transfer(uv_fs_read, std::as_writable_bytes(std::span(read_buffer_)), std::move(on_read));
    }

    void write(Buffer data, Completion done) override { write_from(0, std::move(data), std::move(done)); }
    void shutdown(Completion done) override { done({}); }
    void close(bool /*failed*/) override {}

private:
    /// A write may take only part of the data, so this repeats until all is written.
    void write_from(std::size_t offset, Buffer data, Completion done) {
        const std::span rest = data.bytes().subspan(offset);
        auto on_written = [this, offset, data = std::move(data), done = std::move(done)](int result) mutable {
            if (result < 0) {
                done(uv_error(result, name_));
                return;
            }
            const std::size_t written = offset + static_cast<std::size_t>(result);
            if (written == data.size()) {
                done({});
            } else {
                write_from(written, std::move(data), std::move(done));
            }
        };
        transfer(uv_fs_write, rest, std::move(on_written));
    }

    /// `done` receives the number of bytes, or a negative libuv status.
    void transfer(decltype(uv_fs_read)* read_or_write, std::span<std::byte> bytes, Callback<void(int)> done) {
        constexpr std::int64_t current_position = -1;
        const uv_buf_t buffer = as_uv_buffer(bytes);
        const uv_fs_cb finish = [](uv_fs_t* request) {
            FileRequest::finish(request, static_cast<int>(request->result));
        };
        const auto submit = [&](uv_fs_t* request) {
            return read_or_write(Program::loop(), request, descriptor_, &buffer, 1, current_position, finish);
        };
        auto on_finished = [self = shared_from_this(), done = std::move(done)](uv_fs_t* request, int result) mutable {
            uv_fs_req_cleanup(request);
            done(result);
        };
        FileRequest::start(submit, std::move(on_finished));
    }

    int descriptor_;
    std::string name_;
    std::string read_buffer_;
};

class StreamChannel final : public Channel {
public:
    explicit StreamChannel(std::string name) : name_(std::move(name)) {}
    ~StreamChannel() override { close(true); }

    /// Whoever makes the channel initializes this handle as a terminal, a pipe or a TCP socket.
    uv_any_handle& handle() { return *handle_; }

    void read(OnRead done) override {
        if (!handle_) return;
        handle_->handle.data = this;
        on_read_ = std::move(done);
        const auto lend_buffer = [](uv_handle_t*, std::size_t, uv_buf_t* buffer) {
            // All channels can share one buffer, because a reader is done with it when its callback returns.
            static std::array<std::byte, stream_read_size> shared_buffer;
            *buffer = as_uv_buffer(shared_buffer);
        };
        const auto on_bytes = [](uv_stream_t* stream, ssize_t size, const uv_buf_t* buffer) {
            if (size != 0) static_cast<StreamChannel*>(stream->data)->finish_read(size, buffer->base);
        };
        const int status = uv_read_start(&handle_->stream, lend_buffer, on_bytes);
        if (status != 0) finish_read(status, nullptr);
    }

    void write(Buffer data, Completion done) override {
        if (!handle_) return;
        const uv_buf_t buffer = as_uv_buffer(data.bytes());
        const auto submit = [&](uv_write_t* request) {
            return uv_write(request, &handle_->stream, &buffer, 1, WriteRequest::finish);
        };
        // The callback owns the data, because libuv reads it until the write ends.
        auto on_written = [this, self = shared_from_this(), data = std::move(data),
                           done = std::move(done)](uv_write_t*, int status) mutable { done(error_of(status, name_)); };
        WriteRequest::start(submit, std::move(on_written));
    }

    void shutdown(Completion done) override {
        if (!handle_ || handle_->handle.type != UV_TCP) {
            done({});
            return;
        }
        is_shut_down_ = true;
        const auto submit = [&](uv_shutdown_t* request) {
            return uv_shutdown(request, &handle_->stream, ShutdownRequest::finish);
        };
        auto on_shut_down = [this, self = shared_from_this(), done = std::move(done)](uv_shutdown_t*,
                                                                                      int status) mutable {
            const bool peer_is_gone = status == UV_ENOTCONN;
            done(peer_is_gone ? Error() : error_of(status, name_));
        };
        ShutdownRequest::start(submit, std::move(on_shut_down));
    }

    void close(bool failed) override {
        // The callback may hold the last reference to this channel, so it must live until this function returns.
        const OnRead dropped = std::move(on_read_);
        if (!handle_ || handle_->handle.type == UV_UNKNOWN_HANDLE) return;
        uv_any_handle* handle = handle_.release();
        const uv_close_cb free_handle = [](uv_handle_t* closed) { delete reinterpret_cast<uv_any_handle*>(closed); };
        // Standard input or output may be a socket too. Others share it, so only a failure changes it.
        if (failed || handle->handle.type == UV_TCP) set_reset_on_close(*handle, failed);
        // The shell, and the programs after this one, share the pipe's mode.
        if (handle->handle.type == UV_NAMED_PIPE) uv_stream_set_blocking(&handle->stream, 1);
        uv_close(&handle->handle, free_handle);
    }

private:
    /// `result` is the number of bytes, or a negative libuv status.
    void finish_read(ssize_t result, const char* bytes) {
        const ChannelPtr self = shared_from_this();
        uv_read_stop(&handle_->stream);
        if (result == UV_EOF) result = status_at_end_of_file();
        std::string_view data;
        if (result > 0) data = {bytes, static_cast<std::size_t>(result)};
        OnRead done = std::exchange(on_read_, {});
        done(error_of(result, name_), data);
    }

    /// libuv reports an end of file for any hang-up that follows a short read, even for a reset.
    int status_at_end_of_file() const {
        // This comes first, so that a reset between the two calls is not mistaken for an end of file.
        const bool is_lost = handle_->handle.type == UV_TCP && !is_shut_down_ && is_disconnected(handle_->tcp);
        const int error = take_socket_error(*handle_);
        if (error == UV_EPIPE) return 0; // The peer's end of file came before its reset.
        if (error != 0) return error;
        // A socket tells its error once, and a write whose callback has not run yet may have taken it.
        return is_lost ? UV_ECONNRESET : 0;
    }

    std::string name_;
    std::unique_ptr<uv_any_handle> handle_ = std::make_unique<uv_any_handle>();
    OnRead on_read_;
    bool is_shut_down_ = false;
};

std::shared_ptr<StreamChannel> make_tcp_channel(const std::string& name) {
    auto channel = std::make_shared<StreamChannel>(name);
    uv_tcp_init(Program::loop(), &channel->handle().tcp);
    uv_tcp_nodelay(&channel->handle().tcp, 1);
    return channel;
}

/// Returns a libuv status.
int open_terminal_or_pipe(uv_any_handle& handle, uv_handle_type type, int descriptor) {
    if (type == UV_TTY) {
        const int is_readable = descriptor == 0 ? 1 : 0;
        return uv_tty_init(Program::loop(), &handle.tty, descriptor, is_readable);
    }
    uv_pipe_init(Program::loop(), &handle.pipe, 0);
    return uv_pipe_open(&handle.pipe, descriptor);
}

} // namespace

ChannelPtr open_standard_channel(int descriptor) {
    const std::string name = descriptor == 0 ? "standard input" : "standard output";
    const uv_handle_type type = uv_guess_handle(descriptor);
    const bool is_stream = type == UV_TTY || type == UV_NAMED_PIPE || type == UV_TCP;
    if (!is_stream) return std::make_shared<FileChannel>(descriptor, name);

    auto channel = std::make_shared<StreamChannel>(name);
    const int status = open_terminal_or_pipe(channel->handle(), type, descriptor);
    if (status < 0) throw uv_error(status, name);
    return channel;
}

ChannelPtr accept_tcp(uv_stream_t* listener) {
    auto channel = make_tcp_channel("a TCP client");
    const int status = uv_accept(listener, &channel->handle().stream);
    if (status != 0) throw uv_error(status, "accept");
    set_reset_on_close(channel->handle(), true);
    return channel;
}

void connect_tcp(const sockaddr* address, const std::string& name, Callback<void(const Error&, ChannelPtr)> done) {
    const auto channel = make_tcp_channel(name);
    const auto submit = [&](uv_connect_t* request) {
        const int status = uv_tcp_connect(request, &channel->handle().tcp, address, ConnectRequest::finish);
        set_reset_on_close(channel->handle(), true);
        return status;
    };
    auto on_connected = [channel, name, done = std::move(done)](uv_connect_t*, int status) mutable {
        done(error_of(status, "connect to " + name), channel);
    };
    ConnectRequest::start(submit, std::move(on_connected));
}

} // namespace tool
