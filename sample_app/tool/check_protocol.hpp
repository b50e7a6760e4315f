#pragma once

// What the two sides of `uvrdma check` say to each other. doc/protocol.md has the format.

#include "service.hpp"

namespace tool::checking {

// Each reply of the server begins with one of these.
constexpr std::string_view ok_prefix = "ok ";
constexpr std::string_view refusal_prefix = "no ";

// One order may move at most this many bytes, in at most this many pieces.
constexpr std::size_t max_total_size = std::size_t{2} << 20;
constexpr std::size_t max_count = 256;

/// The bytes of one trial: `count` pieces of `size`, cut from the pattern of `seed`.
struct Load {
    std::size_t size = 0;
    std::size_t count = 0;
    std::uint32_t seed = 0;

    std::size_t total() const { return size * count; }
    /// Returns bytes that depend on their position and on the seed, so that a misplaced or stale one shows.
    /// Seed 0 gives zeros.
    std::string pattern() const;
    /// Returns the piece number `index` of `bytes`, which came from `pattern`.
    std::string_view piece(std::string_view bytes, std::size_t index) const { return bytes.substr(index * size, size); }
    /// Throws an Error that names the first byte of `seen` that is not the pattern's.
    void verify(std::string_view seen) const;
};

/// What the client asks the server to do.
struct Order {
    std::string verb;
    Load load;

    /// Throws an Error for a malformed order, or one past the limits.
    static Order parse(std::string_view text);
    std::string text() const;
};

using NoteClient = void (*)(const Endpoint&);

/// Serves the clients of `uvrdma check` at `address`, and shows each to `note_client`.
Listener serve(Session& session, const std::string& address, Options options, NoteClient note_client = nullptr);

} // namespace tool::checking
