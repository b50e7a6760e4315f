#pragma once

#include "bindings/c/handles.hpp"
#include "bindings/c/stream_reader.hpp"

#include <uvrdma/calls.hpp>

namespace uvrdma::c {

/// The callback that takes an endpoint's messages. At most one of the two is set.
struct Receiver {
    uvrdma_recv_cb on_message = nullptr;
    uvrdma_recv_into_cb on_loan = nullptr;
    void* user = nullptr;

    bool operator==(const Receiver&) const = default;
};

} // namespace uvrdma::c

struct uvrdma_endpoint_s : uvrdma::c::ClosingHandle {
    uvrdma::Endpoint endpoint;
    // At most one of these three takes the messages.
    std::unique_ptr<uvrdma::c::StreamReader> reader;
    std::optional<uvrdma::Calls> calls;
    uvrdma::c::Receiver receiver;
    bool has_reported_end = false;

    // The C program gets pointers into these.
    std::string device;
    std::string fallback_reason;
    std::string local_address;
    std::string peer_address;
    std::string private_data;

private:
    void set_end_callback(uvrdma::Completion ended) override { endpoint.on_close(std::move(ended)); }
    void start_closing() override;
    bool must_delay(const uvrdma::Error& end) const override;
    bool tell_receiver(const uvrdma::Error& end) override;
    void log_unheard_end() override { endpoint.log_unheard_end(); }
};

namespace uvrdma::c {

/// Makes the handle for a new endpoint.
uvrdma_endpoint_t* adopt(uvrdma_session_t& session, const Endpoint& endpoint);
/// Gives `done` the result of a connect or an accept.
void report_endpoint(uvrdma_session_t& session, const Error& error, const Endpoint& endpoint, uvrdma_endpoint_cb done,
                     void* user);

/// Refuses a handle that is null or closing.
const Endpoint& require_open(const uvrdma_endpoint_t* handle);
/// Also refuses one whose messages belong to a stream or to calls.
const Endpoint& require_messages(const uvrdma_endpoint_t* handle);

} // namespace uvrdma::c
