#pragma once

#include <uvrdma/endpoint.hpp>

namespace uvrdma {

namespace detail {
class StreamState;
} // namespace detail

/// A byte stream on an endpoint, which behaves as a `uv_stream_t` does. Both sides must make one.
/// It is a handle, under the same rules as `Endpoint`.
class UVRDMA_API Stream {
public:
    /// A handle to nothing. It can be assigned to, closed and aborted; other calls throw `Error`.
    Stream() noexcept = default;
    /// Takes over the endpoint's messages. Throws `Error` for the plain protocol.
    explicit Stream(const Endpoint& endpoint);

    /// Gives `on_data` the peer's bytes, in pieces of any size. Its last call has an error:
    /// `Errc::end_of_stream` once the peer has shut down or closed, or else what broke the connection.
    void read_start(Callback<void(const Error&, Buffer)> on_data) const;
    /// Stops reading. Bytes wait, and the writer is held back.
    void read_stop() const;

    /// Writes bytes. `done` means that the payload's memory is free, and borrowed memory needs it. If a write is
    /// refused, as when the endpoint's queue is full, the stream ends, so that it never has a gap.
    void write(Payload data, Completion done = {}) const;
    /// Writes a copy of the `size` bytes at `data`.
    template <class...> void write(detail::BytePointer data, detail::ByteSize<> size, Completion done = {}) const {
        write(Payload(data.value, size.value), std::move(done));
    }
    /// Ends this side's writing, after all earlier writes. Reading goes on.
    /// Later writes fail with `std::errc::broken_pipe`.
    void shutdown(Completion done = {}) const;

    /// Stops reading, sends all that is queued, then ends the connection.
    void close() const;
    /// Ends the connection now. The peer's reading ends with an error.
    void abort() const;
    /// Sets the endpoint's `on_close`. Unless this side ends the stream, it runs only once the bytes that wait have
    /// been read.
    void on_close(Completion closed) const;

    /// The endpoint, for its addresses, its `drain` and its reads and writes of remote memory.
    Endpoint endpoint() const;

    /// @cond
    template <class Byte> void write(Borrowed<Byte>) const UVRDMA_REFUSE(UVRDMA_ABOUT_LOANS);
    template <class...>
    void write(...) const
        UVRDMA_REFUSE("use write(data) or write(data, [](const uvrdma::Error&) { ... }). " UVRDMA_ABOUT_DATA);
    /// @endcond

private:
    std::shared_ptr<detail::StreamState> state_;
};

} // namespace uvrdma
