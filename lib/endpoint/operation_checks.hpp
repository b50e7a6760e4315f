#pragma once

#include "endpoint/connection.hpp"

namespace uvrdma::detail {

bool can_send_immediate(const Connection& connection);

// Each gives the reason why the connection cannot start such an operation now, or no error.

Error check_message(const Connection& connection, std::size_t size);
/// Only the size, and not whether anything may start.
Error check_message_size(const Connection& connection, std::size_t size);
Error check_key(const Connection& connection, const RemoteKey& key, Access access, std::uint64_t size);
Error check_atomic(const Connection& connection, const RemoteKey& key);
Error check_flush(const Connection& connection);
Error check_foreign(const Connection& connection, Transport transport, Bytes request);
Error check_immediate(const Connection& connection, std::size_t size);

} // namespace uvrdma::detail
