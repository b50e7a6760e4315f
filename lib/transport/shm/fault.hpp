#pragma once

#include "transport/key_table.hpp"

#include <uvrdma/error.hpp>

namespace uvrdma::detail::shm {

/// The peer broke the rules, and is to be told in the ring's `fault`.
class Violation : public Error {
public:
    explicit Violation(Denial denial);
    explicit Violation(std::string_view what_the_peer_did);

    std::uint32_t fault() const { return fault_; }

private:
    std::uint32_t fault_;
};

/// The error for a `fault` other than 0 that the peer has left.
Error ended_by_peer(std::uint32_t fault);

} // namespace uvrdma::detail::shm
