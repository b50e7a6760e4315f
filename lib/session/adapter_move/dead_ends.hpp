#pragma once

#include "net/address.hpp"

#include <chrono>
#include <map>

namespace uvrdma::detail {

/// Remembers for a while which addresses of a server's adapters have cost a move time, so that they cost later ones
/// none.
class DeadEnds {
public:
    struct Finding {
        std::string why_useless; ///< If this is empty, the address was only slower than another.
        std::chrono::milliseconds until;
    };

    /// Null if nothing speaks against `adapter`.
    const Finding* find(const Address& server, const Address& adapter, std::chrono::milliseconds now) const {
        const auto found = findings_.find(key_of(server, adapter));
        return found != findings_.end() && now < found->second.until ? &found->second : nullptr;
    }

    void note(const Address& server, const Address& adapter, std::string why_useless, std::chrono::milliseconds now) {
        if (findings_.size() == max_findings) findings_.clear();
        findings_[key_of(server, adapter)] = {std::move(why_useless), now + memory};
    }

    void forget(const Address& server, const Address& adapter) { findings_.erase(key_of(server, adapter)); }

private:
    static constexpr std::chrono::seconds memory{60};
    static constexpr std::size_t max_findings = 4096;

    // Two servers may name the same private address, which leads to only one of them.
    static std::string key_of(const Address& server, const Address& adapter) {
        return server.host() + " " + adapter.host();
    }

    std::map<std::string, Finding> findings_;
};

} // namespace uvrdma::detail
