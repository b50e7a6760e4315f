#pragma once

#include "bindings/c/boundary.hpp"

namespace uvrdma::c {

/// Cuts the pieces that a Stream delivers to the sizes of the buffers that the C program lends.
/// If the program stops reading within a piece, the rest waits here, and the Stream is stopped.
class StreamReader {
public:
    StreamReader(uvrdma_endpoint_t& handle, uvrdma_stream_t& users_stream);

    const Stream& stream() const { return stream_; }
    bool has_rest() const { return !rest_.empty(); }
    void start(uvrdma_stream_alloc_cb allocate, uvrdma_stream_read_cb on_read);
    void stop();

private:
    bool is_reading() const;
    void ask_for_pieces();
    void go_on_with_rest();
    void deliver_rest();
    void fill_one_buffer();
    void tell_end(const Error& end);

    uvrdma_endpoint_t& handle_; ///< It owns this reader.
    uvrdma_stream_t& users_stream_;
    Stream stream_;
    uvrdma_stream_alloc_cb allocate_ = nullptr;
    uvrdma_stream_read_cb on_read_ = nullptr;
    Buffer piece_;
    std::span<const std::byte> rest_; ///< The part of `piece_` that the program has not had.
    bool is_rest_scheduled_ = false;
    bool has_told_end_ = false;
};

} // namespace uvrdma::c
