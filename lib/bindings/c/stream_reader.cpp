#include "bindings/c/endpoint_handle.hpp"
#include "endpoint/connection.hpp"

namespace uvrdma::c {

StreamReader::StreamReader(uvrdma_endpoint_t& handle, uvrdma_stream_t& users_stream)
    : handle_(handle), users_stream_(users_stream), stream_(handle.endpoint) {}

void StreamReader::start(uvrdma_stream_alloc_cb allocate, uvrdma_stream_read_cb on_read) {
    if (has_told_end_) throw Error(Errc::closed, "the stream has been read to its end");
    if (rest_.empty()) {
        ask_for_pieces();
    } else if (!is_rest_scheduled_) {
        const auto go_on = [this, held = hold(&handle_)](const Error&) { go_on_with_rest(); };
        detail::UserCalls& calls = detail::Internals::connection(handle_.endpoint).user_calls();
        calls.run_soon(std::make_unique<detail::CompletionNotice>(go_on), {});
        is_rest_scheduled_ = true;
    }
    allocate_ = allocate;
    on_read_ = on_read;
}

void StreamReader::stop() {
    on_read_ = nullptr;
    stream_.read_stop();
}

bool StreamReader::is_reading() const {
    return on_read_ && !handle_.is_released();
}

void StreamReader::ask_for_pieces() {
    stream_.read_start([this, held = hold(&handle_)](const Error& end, Buffer piece) {
        if (end) {
            tell_end(end);
            return;
        }
        piece_ = std::move(piece);
        rest_ = piece_.bytes();
        deliver_rest();
    });
}

void StreamReader::go_on_with_rest() {
    is_rest_scheduled_ = false;
    deliver_rest();
    if (is_reading()) ask_for_pieces();
    if (rest_.empty() && !handle_.is_released()) handle_.resume_end();
}

void StreamReader::deliver_rest() {
    while (!rest_.empty() && is_reading()) fill_one_buffer();
    if (rest_.empty()) piece_ = {};
}

void StreamReader::fill_one_buffer() {
    const uvrdma_stream_read_cb on_read = on_read_; // it gets the buffer even if `allocate_` stops the reading
    uv_buf_t buf = uv_buf_init(nullptr, 0);
    allocate_(&users_stream_, rest_.size(), &buf);
    if (handle_.is_released()) return;
    if (!buf.base || buf.len == 0) {
        stop();
        on_read(&users_stream_, report({std::errc::no_buffer_space, "alloc_cb has lent no memory"}), &buf);
        return;
    }
    const std::size_t size = std::min<std::size_t>(buf.len, rest_.size());
    std::memcpy(buf.base, rest_.data(), size);
    rest_ = rest_.subspan(size);
    on_read(&users_stream_, static_cast<ssize_t>(size), &buf);
}

void StreamReader::tell_end(const Error& end) {
    has_told_end_ = true;
    if (end != Errc::end_of_stream) handle_.note_end_heard();
    const uv_buf_t none = uv_buf_init(nullptr, 0);
    std::exchange(on_read_, nullptr)(&users_stream_, report(end), &none);
}

} // namespace uvrdma::c
