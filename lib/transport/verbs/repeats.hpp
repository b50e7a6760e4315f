#pragma once

// Some connects fail by chance, and work when they are repeated.

#include <uvrdma/error.hpp>

#include <string_view>

namespace uvrdma::detail::verbs {

constexpr std::string_view stale_connection_text =
    "the peer's host still knows this queue pair's number from an earlier connection";

inline int max_repeats(const Error& error, bool kernel_chooses_port) {
    // On siw, the kernel can pick a port that a TCP socket of this host has already.
    // All of them fail once in a billion times on a host that has half of its ports in use.
    constexpr int max_other_ports = 30;
    constexpr int max_other_queue_pairs = 2;
    if (error == std::errc::address_in_use && kernel_chooses_port) return max_other_ports;
    return error.what() == stale_connection_text ? max_other_queue_pairs : 0;
}

} // namespace uvrdma::detail::verbs
