#pragma once

#include "transport/memory.hpp"

#include <unordered_map>

namespace uvrdma::detail {

/// Memory that has a key. A transfer in progress holds on to this, and looks at `revoked` before each step.
struct Exposure {
    Bytes bytes;
    std::uint64_t address = 0;
    Rights rights;
    bool revoked = false;
    std::uint64_t holder = 0; ///< The serial of the link that was given the key, or one of the two values below.

    static constexpr std::uint64_t nobody = 0;
    static constexpr std::uint64_t several = UINT64_MAX;
};

/// One session's keys, for the links that this library's own code runs. `Responder` checks their use.
class KeyTable final : public Domain {
public:
    /// No key is lower, so the index in the upper 24 bits of an iWARP STag is never 0.
    static constexpr std::uint32_t lowest_key = 0x100;

    KeyTable() = default;
    KeyTable(const KeyTable&) = delete;
    KeyTable& operator=(const KeyTable&) = delete;
    ~KeyTable();

    RegistrationPtr register_memory(Bytes memory, Rights rights, Need need) override;

    /// Returns null for a key that is wrong or revoked.
    std::shared_ptr<const Exposure> find(std::uint32_t key) const;
    void revoke(std::uint32_t key);

    /// Returns a number that no other link has. A client keeps it, whichever session answers.
    static std::uint64_t new_serial();

private:
    class Entry;

    std::unordered_map<std::uint32_t, std::shared_ptr<Exposure>> exposures_;
};

} // namespace uvrdma::detail
