#include "endpoint/operation_checks.hpp"

namespace uvrdma::detail {
namespace {

Error check_open(const Connection& connection) {
    return connection.is_open() ? Error() : Error(Errc::closed, "the endpoint is closed");
}

Error check_admission(const Connection& connection) {
    if (Error refusal = check_open(connection)) return refusal;
    return connection.user_calls().limits().check_room();
}

} // namespace

bool can_send_immediate(const Connection& connection) {
    return connection.protocol() == Protocol::plain && connection.description().link.sends_immediates;
}

Error check_message(const Connection& connection, std::size_t size) {
    if (Error refusal = check_admission(connection)) return refusal;
    return check_message_size(connection, size);
}

Error check_message_size(const Connection& connection, std::size_t size) {
    const Description& description = connection.description();
    if (size <= description.max_message_size) return {};
    return {std::errc::message_size, "a message of " + describe_size(size) + " is over " +
                                         description.message_limit_name + " of " +
                                         describe_size(description.max_message_size)};
}

Error check_key(const Connection& connection, const RemoteKey& key, Access access, std::uint64_t size) {
    if (Error refusal = check_admission(connection)) return refusal;
    const bool is_allowed = (static_cast<unsigned>(key.access()) & static_cast<unsigned>(access)) != 0;
    if (!is_allowed) {
        return {std::errc::permission_denied,
                access == Access::read ? "the key does not allow reading" : "the key does not allow writing"};
    }
    if (size > key.size()) {
        return {std::errc::result_out_of_range,
                describe_size(size) + " do not fit a key to " + describe_size(key.size())};
    }
    if (access == Access::read && connection.description().link.max_reads == 0) {
        return {std::errc::not_supported, "the peer allows no reads"};
    }
    return {};
}

Error check_atomic(const Connection& connection, const RemoteKey& key) {
    for (const Access access : {Access::read, Access::write}) {
        if (Error refusal = check_key(connection, key, access, sizeof(std::uint64_t))) return refusal;
    }
    if (key.address() % sizeof(std::uint64_t) != 0) {
        return {std::errc::invalid_argument, "the address is misaligned: it must be a multiple of 8"};
    }
    const Description& description = connection.description();
    const LinkFacts& link = description.link;
    if (!link.has_atomics && link.has_device) {
        return {std::errc::not_supported, "the device " + link.device + " has no atomics"};
    }
    if (!link.has_atomics) return {std::errc::not_supported, "the peer's device is not known to have atomics"};
    if (description.peer_lacks_atomics) return {std::errc::not_supported, "the peer's device has no atomics"};
    return {};
}

Error check_flush(const Connection& connection) {
    if (Error refusal = check_open(connection)) return refusal;
    if (connection.protocol() == Protocol::plain) return {std::errc::not_supported, "the plain protocol has no flush"};
    return connection.user_calls().limits().check_room_for_flush();
}

Error check_foreign(const Connection& connection, Transport transport, Bytes request) {
    if (Error refusal = check_admission(connection)) return refusal;
    if (connection.protocol() == Protocol::plain && connection.description().transport == transport) {
        return connection.link().check_foreign(request);
    }
    return {std::errc::not_supported,
            std::string("a work request needs the plain protocol on the ") + to_string(transport) + " transport"};
}

Error check_immediate(const Connection& connection, std::size_t size) {
    if (Error refusal = check_admission(connection)) return refusal;
    if (!can_send_immediate(connection)) {
        return {std::errc::not_supported, "immediate data needs the plain protocol on InfiniBand or RoCE"};
    }
    return check_message(connection, size);
}

} // namespace uvrdma::detail
