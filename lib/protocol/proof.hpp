#pragma once

// How two sides show each other that they have the same secret. doc/protocol.md has the formats.

#include "base/bytes.hpp"

#include <array>
#include <optional>

namespace uvrdma::detail::protocol {

using Nonce = std::array<std::byte, 16>;

/// A client's first request.
struct Challenge {
    Nonce nonce{};
    std::string user_data{};
};

enum class Role : char { client = 'c', server = 's' };

std::string encode(const Challenge& challenge, Bytes secret);
/// Null unless `bytes` begin with a well-formed challenge.
std::optional<Challenge> decode_challenge(Bytes bytes);
/// Whether `bytes`, which `decode_challenge` has read as `challenge`, were made with `secret`. A replay passes too.
bool is_made_with(Bytes secret, const Challenge& challenge, Bytes bytes);

/// What the side in `role` puts in its hello: the server's nonce, and a digest that only the secret gives.
std::string make_proof(Bytes secret, Role role, const Challenge& challenge, const Nonce& servers_nonce);
/// The server's nonce in what is meant as a proof. Null if that has the wrong size.
std::optional<Nonce> nonce_in_proof(std::string_view proof);
bool is_proof(std::string_view proof, Bytes secret, Role role, const Challenge& challenge);

} // namespace uvrdma::detail::protocol
