#pragma once

#include "transport/memory.hpp"

#include <array>
#include <unordered_map>

namespace uvrdma::detail::iwarp {

/// No STag that this side hands out is lower, so the index in its upper 24 bits is never 0.
constexpr std::uint32_t lowest_stag = 0x100;

/// Memory that has an STag. A transfer in progress holds on to this, and looks at `revoked` before each step.
struct Exposure {
    Bytes bytes;
    std::uint64_t address = 0;
    Rights rights;
    bool revoked = false;
    std::uint64_t holder = 0; ///< The stream that was given the key, or one of the two values below.

    static constexpr std::uint64_t nobody = 0;
    static constexpr std::uint64_t several = UINT64_MAX;
};

/// One session's STags.
class StagTable final : public Domain {
public:
    /// Part of an exposure.
    struct Slice {
        std::shared_ptr<const Exposure> exposure;
        Bytes bytes;
    };

    StagTable() = default;
    StagTable(const StagTable&) = delete;
    StagTable& operator=(const StagTable&) = delete;
    ~StagTable();

    RegistrationPtr register_memory(Bytes memory, Rights rights, Need need) override;

    // Each checks the key, the rights, wrap-around and the bounds, and throws a Violation.
    Slice for_writing(std::uint32_t stag, std::uint64_t address, std::size_t size) const;
    Slice for_reading(std::uint32_t stag, std::uint64_t address, std::size_t size) const;

    /// Throws a Violation unless `stream` alone was given the key (RFC 5040 section 8.1.1).
    void invalidate(std::uint32_t stag, std::uint64_t stream);

    /// Returns a number that no other stream has. A client keeps it, whichever session answers.
    static std::uint64_t new_stream();
    std::uint32_t random();

private:
    class Entry;
    Slice find(std::uint32_t stag, std::uint64_t address, std::size_t size, bool writing) const;

    std::unordered_map<std::uint32_t, std::shared_ptr<Exposure>> exposures_;
    std::array<std::uint32_t, 64> entropy_{};
    std::size_t entropy_left_ = 0;
};

} // namespace uvrdma::detail::iwarp
