#include "bindings/c/endpoint_handle.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

namespace {

StreamReader& reader_of(const uvrdma_stream_t* stream) {
    non_null(stream, "the stream");
    if (!stream->endpoint) throw Error(Errc::closed, "the stream is closed, or was never initialized");
    require_open(stream->endpoint);
    if (!stream->endpoint->reader) refuse("the stream needs uvrdma_stream_init");
    return *stream->endpoint->reader;
}

/// Several buffers are joined, so that the write is admitted or refused whole.
Payload payload_of(std::span<const uv_buf_t> bufs, bool has_callback) {
    if (bufs.size() == 1) return borrow_or_copy(bufs.front().base, bufs.front().len, has_callback);
    std::size_t size = 0;
    for (const uv_buf_t& buf : bufs) size += buf.len;
    std::string joined;
    joined.reserve(size);
    for (const uv_buf_t& buf : bufs) joined += checked_text(buf.base, buf.len);
    return joined;
}

template <class CRequest>
Completion completion_of(CRequest* request, uvrdma_stream_t* stream, void (*done)(CRequest*, int)) {
    if (request) request->handle = stream;
    if (!done) return {};
    non_null(request, "the request");
    return [request, done](const Error& error) { done(request, report(error)); };
}

} // namespace

int uvrdma_stream_init(uvrdma_stream_t* stream, uvrdma_endpoint_t* endpoint) {
    return status_of_call([&] {
        non_null(stream, "the stream")->endpoint = nullptr;
        require_messages(endpoint);
        endpoint->reader = std::make_unique<StreamReader>(*endpoint, *stream);
        endpoint->receiver = {};
        stream->endpoint = endpoint;
    });
}

int uvrdma_stream_read_start(uvrdma_stream_t* stream, uvrdma_stream_alloc_cb alloc_cb, uvrdma_stream_read_cb read_cb) {
    return status_of_call([&] {
        reader_of(stream).start(non_null(alloc_cb, "the allocation callback"), non_null(read_cb, "the callback"));
    });
}

int uvrdma_stream_read_stop(uvrdma_stream_t* stream) {
    return status_of_call([&] { reader_of(stream).stop(); });
}

int uvrdma_stream_write(uvrdma_stream_write_t* req, uvrdma_stream_t* stream, const uv_buf_t bufs[], unsigned int nbufs,
                        uvrdma_stream_write_cb cb) {
    return status_of_call([&] {
        const Stream& open_stream = reader_of(stream).stream();
        open_stream.write(payload_of(checked_bufs(bufs, nbufs), cb != nullptr), completion_of(req, stream, cb));
    });
}

int uvrdma_stream_shutdown(uvrdma_stream_shutdown_t* req, uvrdma_stream_t* stream, uvrdma_stream_shutdown_cb cb) {
    return status_of_call([&] { reader_of(stream).stream().shutdown(completion_of(req, stream, cb)); });
}

void uvrdma_stream_close(uvrdma_stream_t* stream, uvrdma_stream_close_cb close_cb) {
    if (!stream || !stream->endpoint) return;
    stream->endpoint->close_without_status([stream, close_cb](const Error&) {
        stream->endpoint = nullptr;
        if (close_cb) close_cb(stream);
    });
}
