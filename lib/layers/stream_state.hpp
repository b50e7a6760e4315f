#pragma once

#include "endpoint/connection.hpp"

namespace uvrdma::detail {

/// What lies behind a Stream. Bytes travel as messages, and an empty message is the end of file.
class StreamState final : public layering::Layer, public std::enable_shared_from_this<StreamState> {
public:
    using OnData = Callback<void(const Error&, Buffer)>;

    explicit StreamState(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

    const Endpoint& endpoint() const { return endpoint_; }

    /// Takes over the endpoint's messages.
    void start();
    void read_start(OnData on_data);
    void read_stop();
    void write(Payload& data, Completion& done);
    void shutdown(Completion& done);
    /// This side is ending the stream, so the reader hears no more.
    void stop_for_good();

    bool on_end(const Error& error) override;
    void on_detached() noexcept override;

private:
    Connection& connection() const { return Internals::connection(endpoint_); }
    void on_message(Buffer message);
    void tell_reader(const Error& end);

    Endpoint endpoint_;
    std::shared_ptr<OnData> on_data_; ///< Shared, so that it survives being replaced while it runs.
    bool has_begun_reading_ = false;
    bool is_read_to_end_ = false;
    bool is_shut_down_ = false;
};

} // namespace uvrdma::detail
