#pragma once

#include "loop/loop.hpp"
#include "transport/iwarp/socket.hpp"
#include "transport/key_table.hpp"

#include <unordered_set>

namespace uvrdma::detail::iwarp {

/// What the links of one session share.
struct Context {
    static constexpr std::size_t scratch_size = 128 * kibibyte;

    Context(Loop& its_loop, std::chrono::milliseconds timeout) : loop(its_loop), keep_alive_timeout(timeout) {}

    Loop& loop;
    std::chrono::milliseconds keep_alive_timeout;
    KeyTable stags;
    KeyTable no_stags; ///< It stays empty, for the links on which no key may work.
    /// The responders, as `host:port`, that took revision 2 only in peer-to-peer mode. The next connection to one of
    /// them needs no second try.
    std::unordered_set<std::string> peer_to_peer_responders;
    /// Every link reads into this and empties it before it returns, so an idle link has no buffer at all.
    alignas(64) std::array<std::byte, scratch_size> scratch;
    /// Every link gathers its output in this.
    std::array<Bytes, Socket::max_parts> parts;
    /// Every encrypted link seals its output in this.
    std::string records;
};

} // namespace uvrdma::detail::iwarp
