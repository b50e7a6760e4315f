// What an endpoint sends, writes and reads.

#include "bindings/c/endpoint_handle.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

namespace {

auto gather_bufs(const uv_buf_t* bufs, unsigned count, uvrdma_done_cb done) {
    Gather<std::vector<Payload>, false> gathered;
    const std::span<const uv_buf_t> list = checked_bufs(bufs, count);
    gathered.parts.reserve(list.size());
    for (const uv_buf_t& buf : list) gathered.parts.push_back(borrow_or_copy(buf.base, buf.len, done != nullptr));
    return gathered;
}

std::span<const Segment> checked_segments(const uvrdma_segment_t* segments, std::size_t count) {
    static_assert(sizeof(uvrdma_segment_t) == sizeof(Segment));
    static_assert(offsetof(uvrdma_segment_t, remote) == offsetof(Segment, remote));
    static_assert(offsetof(uvrdma_segment_t, size) == offsetof(Segment, size));
    if (count != 0) non_null(segments, "the list of segments");
    return {reinterpret_cast<const Segment*>(segments), count};
}

/// For an operation that always borrows its memory.
Completion required_completion(uvrdma_done_cb done, void* user) {
    return completion(non_null(done, "the callback"), user);
}

Callback<void(const Error&, std::uint64_t)> atomic_completion(uvrdma_atomic_cb done, void* user) {
    if (!done) return {};
    return [done, user](const Error& error, std::uint64_t old_value) { done(report(error), old_value, user); };
}

} // namespace

int uvrdma_send(uvrdma_endpoint_t* endpoint, const void* data, size_t size, uvrdma_done_cb done, void* user) {
    return status_of_call(
        [&] { require_messages(endpoint).send(borrow_or_copy(data, size, done != nullptr), completion(done, user)); });
}

int uvrdma_sendv(uvrdma_endpoint_t* endpoint, const uv_buf_t bufs[], unsigned int nbufs, uvrdma_done_cb done,
                 void* user) {
    return status_of_call(
        [&] { require_messages(endpoint).send(gather_bufs(bufs, nbufs, done), completion(done, user)); });
}

int uvrdma_write(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const void* data, size_t size,
                 uvrdma_done_cb done, void* user) {
    return status_of_call([&] {
        require_open(endpoint).write(from_c(target), borrow_or_copy(data, size, done != nullptr),
                                     completion(done, user));
    });
}

int uvrdma_writev(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const uv_buf_t bufs[],
                  unsigned int nbufs, uvrdma_done_cb done, void* user) {
    return status_of_call(
        [&] { require_open(endpoint).write(from_c(target), gather_bufs(bufs, nbufs, done), completion(done, user)); });
}

int uvrdma_write_and_notify(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const uv_buf_t bufs[],
                            unsigned int nbufs, const void* notice, size_t notice_size, uvrdma_done_cb done,
                            void* user) {
    return status_of_call([&] {
        require_messages(endpoint).write_and_notify(from_c(target), gather_bufs(bufs, nbufs, done),
                                                    checked_span(notice, notice_size), completion(done, user));
    });
}

int uvrdma_write_many(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, const void* data, size_t size,
                      const uvrdma_segment_t segments[], size_t count, uvrdma_done_cb done, void* user) {
    return status_of_call([&] {
        require_open(endpoint).write_many(from_c(target), borrow(checked_span(data, size)),
                                          checked_segments(segments, count), required_completion(done, user));
    });
}

int uvrdma_read(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* source, void* data, size_t size,
                uvrdma_done_cb done, void* user) {
    return status_of_call([&] {
        require_open(endpoint).read(from_c(source), borrow(checked_span(data, size)), required_completion(done, user));
    });
}

int uvrdma_read_many(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* source, void* data, size_t size,
                     const uvrdma_segment_t segments[], size_t count, uvrdma_done_cb done, void* user) {
    return status_of_call([&] {
        require_open(endpoint).read_many(from_c(source), borrow(checked_span(data, size)),
                                         checked_segments(segments, count), required_completion(done, user));
    });
}

int uvrdma_fetch_add(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t amount,
                     uvrdma_atomic_cb done, void* user) {
    return status_of_call(
        [&] { require_open(endpoint).fetch_add(from_c(target), amount, atomic_completion(done, user)); });
}

int uvrdma_compare_swap(uvrdma_endpoint_t* endpoint, const uvrdma_remote_key_t* target, uint64_t expected,
                        uint64_t desired, uvrdma_atomic_cb done, void* user) {
    return status_of_call(
        [&] { require_open(endpoint).compare_swap(from_c(target), expected, desired, atomic_completion(done, user)); });
}

int uvrdma_flush(uvrdma_endpoint_t* endpoint, uvrdma_done_cb done, void* user) {
    return status_of_call([&] { require_open(endpoint).flush(completion(done, user)); });
}

int uvrdma_drain(uvrdma_endpoint_t* endpoint, uvrdma_done_cb done, void* user) {
    return status_of_call([&] { require_open(endpoint).drain(completion(done, user)); });
}
