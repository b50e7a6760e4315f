#pragma once

// This program stands between the library and libibverbs, and so sees each registration.

#include <uvrdma/remote_key.hpp>

#include <vector>

namespace test {

/// How many registrations this process has made.
std::size_t count_registrations();

/// The address under which this process has registered the memory that `rkey` stands for.
std::uint64_t registered_address_of(std::uint32_t rkey);

/// While one exists, it collects the registrations that peers can reach.
class Openings {
public:
    struct Opening {
        std::span<const std::byte> memory;
        uvrdma::RemoteKey key;
    };

    Openings();
    Openings(const Openings&) = delete;
    Openings& operator=(const Openings&) = delete;
    ~Openings();

    /// Those that cover any of `memory`.
    std::vector<Opening> into(std::span<const std::byte> memory) const;

    std::vector<Opening> all;
};

} // namespace test
