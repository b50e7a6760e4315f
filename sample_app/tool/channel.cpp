#include "channel.hpp"

#include <bit>

namespace tool {
namespace {

constexpr std::size_t file_piece = 256 << 10;
constexpr std::size_t stream_piece = 64 << 10;

/// A libuv request, and what is to happen when it ends.
template <class UvRequest> struct Request {
    UvRequest uv{};
    Callback<void(UvRequest*, int)> done;

    /// `start` is given the request and its callback, and returns a status.
    template <class Start> static void run(Start start, Callback<void(UvRequest*, int)> done) {
        auto* request = new Request{{}, std::move(done)};
        request->uv.data = request;
        if (const int status = start(&request->uv, finish); status < 0) finish(&request->uv, status);
    }

    static void finish(UvRequest* uv, int status) {
        const std::unique_ptr<Request> request(static_cast<Request*>(uv->data));
        request->done(uv, status);
    }
};

uv_buf_t as_uv_buffer(std::span<std::byte> bytes) {
    return uv_buf_init(reinterpret_cast<char*>(bytes.data()), static_cast<unsigned>(bytes.size()));
}

Error outcome(std::int64_t status, const std::string& name) {
    return status < 0 ? uv_error(status, name) : Error();
}

uv_os_sock_t socket_of(const uv_any_handle& handle) {
    uv_os_fd_t descriptor{};
    if (uv_fileno(&handle.handle, &descriptor) != 0) return static_cast<uv_os_sock_t>(-1);
    return std::bit_cast<uv_os_sock_t>(descriptor);
}

/// Chooses what a TCP peer sees when the socket closes, also at the death of this process.
/// It does nothing to what is no socket.
void set_reset_on_close(const uv_any_handle& handle, bool resets) {
    linger choice{};
    choice.l_onoff = resets ? 1 : 0;
    setsockopt(socket_of(handle), SOL_SOCKET, SO_LINGER, reinterpret_cast<const char*>(&choice), sizeof choice);
}

/// The libuv status of an error that no call has reported yet. It is 0 for what is no socket.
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
        room_.resize(file_piece);
        transfer(uv_fs_read, std::as_writable_bytes(std::span(room_)),
                 [this, kept = std::move(done)](int size) mutable {
                     kept(outcome(size, name_), {room_.data(), static_cast<std::size_t>(std::max(size, 0))});
                 });
    }

    void write(Buffer data, Completion done) override { write_from(0, std::move(data), std::move(done)); }
    void shutdown(Completion done) override { done({}); }
    void close(bool /*failed*/) override {}

private:
    void write_from(std::size_t offset, Buffer data, Completion done) {
        const std::span rest = data.bytes().subspan(offset);
        transfer(uv_fs_write, rest, [this, offset, kept = std::move(data), then = std::move(done)](int size) mutable {
            if (size < 0 || offset + static_cast<std::size_t>(size) == kept.size()) return then(outcome(size, name_));
            write_from(offset + static_cast<std::size_t>(size), std::move(kept), std::move(then));
        });
    }

    void transfer(decltype(uv_fs_read)* call, std::span<std::byte> bytes, Callback<void(int)> done) {
        const uv_buf_t buffer = as_uv_buffer(bytes);
        const uv_fs_cb finish = [](uv_fs_t* request) {
            Request<uv_fs_t>::finish(request, static_cast<int>(request->result));
        };
        Request<uv_fs_t>::run(
            [&](uv_fs_t* request, auto) { return call(Program::loop(), request, descriptor_, &buffer, 1, -1, finish); },
            [self = shared_from_this(), kept = std::move(done)](uv_fs_t* request, int result) mutable {
                uv_fs_req_cleanup(request);
                kept(result);
            });
    }

    int descriptor_;
    std::string name_;
    std::string room_;
};

class StreamChannel final : public Channel {
public:
    explicit StreamChannel(std::string name) : name_(std::move(name)) {}
    ~StreamChannel() override { close(true); }

    /// For the caller to initialize.
    uv_any_handle& handle() { return *handle_; }

    void read(OnRead done) override {
        if (!handle_) return;
        handle_->handle.data = this;
        on_read_ = std::move(done);
        const auto lend_room = [](uv_handle_t*, std::size_t, uv_buf_t* buffer) {
            static std::array<std::byte, stream_piece> room; // a reader is done with it when its callback returns
            *buffer = as_uv_buffer(room);
        };
        const auto take = [](uv_stream_t* stream, ssize_t size, const uv_buf_t* buffer) {
            if (size != 0) static_cast<StreamChannel*>(stream->data)->finish_read(size, buffer->base);
        };
        if (const int status = uv_read_start(&handle_->stream, lend_room, take)) finish_read(status, nullptr);
    }

    void write(Buffer data, Completion done) override {
        if (!handle_) return;
        const uv_buf_t buffer = as_uv_buffer(data.bytes());
        Request<uv_write_t>::run(
            [&](uv_write_t* request, uv_write_cb finish) {
                return uv_write(request, &handle_->stream, &buffer, 1, finish);
            },
            [this, self = shared_from_this(), kept = std::move(data),
             then = std::move(done)](uv_write_t*, int status) mutable { then(outcome(status, name_)); });
    }

    void shutdown(Completion done) override {
        if (!handle_ || handle_->handle.type != UV_TCP) return done({});
        is_shut_down_ = true;
        Request<uv_shutdown_t>::run(
            [&](uv_shutdown_t* request, uv_shutdown_cb finish) {
                return uv_shutdown(request, &handle_->stream, finish);
            },
            [this, self = shared_from_this(), then = std::move(done)](uv_shutdown_t*, int status) mutable {
                then(outcome(status == UV_ENOTCONN ? 0 : status, name_));
            });
    }

    void close(bool failed) override {
        const OnRead dropped = std::move(on_read_);
        if (!handle_ || handle_->handle.type == UV_UNKNOWN_HANDLE) return;
        uv_any_handle* handle = handle_.release();
        const uv_close_cb release = [](uv_handle_t* closed) { delete reinterpret_cast<uv_any_handle*>(closed); };
        // Standard input or output may be a socket too. Others share it, so only a failure changes it.
        if (failed || handle->handle.type == UV_TCP) set_reset_on_close(*handle, failed);
        // The shell, and the programs after this one, share the pipe's mode.
        if (handle->handle.type == UV_NAMED_PIPE) uv_stream_set_blocking(&handle->stream, 1);
        uv_close(&handle->handle, release);
    }

private:
    void finish_read(ssize_t size, const char* bytes) {
        const ChannelPtr self = shared_from_this();
        uv_read_stop(&handle_->stream);
        const std::string_view data = size > 0 ? std::string_view(bytes, static_cast<std::size_t>(size)) : "";
        std::exchange(on_read_, {})(outcome(size == UV_EOF ? status_behind_end() : size, name_), data);
    }

    /// libuv reports an end of file for any hang-up that follows a short read, even for a reset.
    int status_behind_end() const {
        // Asked first, so that a reset which comes between the two calls is still told from an end of file.
        const bool is_lost = handle_->handle.type == UV_TCP && !is_shut_down_ && is_disconnected(handle_->tcp);
        const int error = take_socket_error(*handle_);
        if (error == UV_EPIPE) return 0; // the peer's end of file came before its reset
        if (error != 0) return error;
        // A socket tells its error once, and a write whose callback has not run yet may have taken it.
        return is_lost ? UV_ECONNRESET : 0;
    }

    std::string name_;
    std::unique_ptr<uv_any_handle> handle_ = std::make_unique<uv_any_handle>();
    OnRead on_read_;
    bool is_shut_down_ = false;
};

std::shared_ptr<StreamChannel> make_tcp(const std::string& name) {
    auto channel = std::make_shared<StreamChannel>(name);
    uv_tcp_init(Program::loop(), &channel->handle().tcp);
    uv_tcp_nodelay(&channel->handle().tcp, 1);
    return channel;
}

} // namespace

ChannelPtr open_standard_channel(int descriptor) {
    const std::string name = descriptor == 0 ? "standard input" : "standard output";
    const uv_handle_type type = uv_guess_handle(descriptor);
    if (type != UV_TTY && type != UV_NAMED_PIPE && type != UV_TCP)
        return std::make_shared<FileChannel>(descriptor, name);
    auto channel = std::make_shared<StreamChannel>(name);
    uv_any_handle& handle = channel->handle();
    const int status = type == UV_TTY
                           ? uv_tty_init(Program::loop(), &handle.tty, descriptor, descriptor == 0 ? 1 : 0)
                           : (uv_pipe_init(Program::loop(), &handle.pipe, 0), uv_pipe_open(&handle.pipe, descriptor));
    if (status < 0) throw uv_error(status, name);
    return channel;
}

ChannelPtr accept_tcp(uv_stream_t* listener) {
    auto channel = make_tcp("a TCP client");
    if (const int status = uv_accept(listener, &channel->handle().stream)) throw uv_error(status, "accept");
    set_reset_on_close(channel->handle(), true);
    return channel;
}

void connect_tcp(const sockaddr* address, const std::string& name, Callback<void(const Error&, ChannelPtr)> done) {
    const auto channel = make_tcp(name);
    Request<uv_connect_t>::run(
        [&](uv_connect_t* request, uv_connect_cb finish) {
            const int status = uv_tcp_connect(request, &channel->handle().tcp, address, finish);
            set_reset_on_close(channel->handle(), true);
            return status;
        },
        [channel, name, kept = std::move(done)](uv_connect_t*, int status) mutable {
            kept(outcome(status, "connect to " + name), channel);
        });
}

} // namespace tool
