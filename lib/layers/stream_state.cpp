#include "layers/stream_state.hpp"

#include "endpoint/start_operation.hpp"

namespace uvrdma::detail {
namespace {

// A reader holds one message at a time, whatever the size of the writes.
constexpr std::size_t max_message_size = 256 * kibibyte;

Error end_of_stream() {
    return {Errc::end_of_stream, "end of stream"};
}

} // namespace

void StreamState::start() {
    if (connection().protocol() != Protocol::framed) {
        throw Error(std::errc::not_supported, "a stream needs the framed protocol, which holds a writer back");
    }
    endpoint_.recv({});
    layering::LayerAccess::attach(endpoint_, shared_from_this());
}

void StreamState::read_start(OnData on_data) {
    if (!on_data) {
        read_stop();
        return;
    }
    if (is_read_to_end_) return;
    const auto former = std::exchange(on_data_, std::make_shared<OnData>(std::move(on_data)));
    layering::LayerAccess::attach(endpoint_, shared_from_this()); // after the end, this has it told once more
    // Only now does the program count as one that receives.
    if (!std::exchange(has_begun_reading_, true)) {
        endpoint_.recv([self = shared_from_this()](Buffer message) { self->on_message(std::move(message)); });
    }
    endpoint_.resume();
}

void StreamState::read_stop() {
    endpoint_.pause();
    on_data_.reset();
}

void StreamState::on_message(Buffer message) {
    if (is_read_to_end_) throw Error(std::errc::protocol_error, "the peer wrote after its end of file");
    if (message.empty()) {
        tell_reader(end_of_stream());
        return;
    }
    if (const auto on_data = on_data_) (*on_data)({}, std::move(message));
}

bool StreamState::on_end(const Error& error) {
    const bool has_reader = on_data_ != nullptr;
    tell_reader(error ? error : end_of_stream());
    return has_reader;
}

void StreamState::on_detached() noexcept {
    has_begun_reading_ = false;
    on_data_.reset();
}

void StreamState::tell_reader(const Error& end) {
    const auto on_data = std::move(on_data_);
    if (!on_data) return;
    is_read_to_end_ = true;
    (*on_data)(end, {});
}

void StreamState::write(Payload& data, Completion& done) {
    if (is_shut_down_) {
        const auto too_late = [] { return Error(std::errc::broken_pipe, "write after the stream's shutdown"); };
        finish_unsent(connection(), done, or_no_memory(too_late));
    } else if (!Internals::bytes(data).empty()) {
        start_send_in_parts(connection(), data, max_message_size, done);
    } else if (done) {
        // An empty message would end the stream, and a flush keeps the callback behind the earlier ones.
        start_flush(connection(), done);
    }
}

void StreamState::shutdown(Completion& done) {
    if (is_shut_down_) {
        finish_unsent(connection(), done, {});
        return;
    }
    is_shut_down_ = true;
    Payload end_of_file;
    start_send_in_parts(connection(), end_of_file, max_message_size, done);
}

void StreamState::stop_for_good() {
    is_read_to_end_ = true;
    read_stop();
}

} // namespace uvrdma::detail
