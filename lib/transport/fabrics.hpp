#pragma once

#include "loop/loop.hpp"
#include "transport/fabric.hpp"

#include <vector>

namespace uvrdma::detail {

/// The transports of one session. Each is set up when it is first needed.
class Fabrics {
public:
    /// Sets a transport up, or throws an Error that says why there is none. Tests put in their own.
    using Maker = Callback<std::unique_ptr<Fabric>(Transport, Loop&, const SessionOptions&)>;

    Fabrics(Loop& loop, const SessionOptions& options, Maker make_fabric)
        : loop_(loop), options_{.keep_alive_timeout = options.keep_alive_timeout},
          make_fabric_(std::move(make_fabric)) {}

    /// Throws an Error if the transport is not available.
    Fabric& get(Transport transport) {
        Fabric* const found = find(transport);
        return found ? *found : *fabrics_.emplace_back(make_fabric_(transport, loop_, options_));
    }

    /// Null unless the transport has been set up.
    Fabric* find(Transport transport) const {
        for (const auto& fabric : fabrics_) {
            if (fabric->transport() == transport) return fabric.get();
        }
        return nullptr;
    }

    LockedMemory locked_memory() const {
        LockedMemory total;
        for (const auto& fabric : fabrics_) fabric->add_locked_memory(total);
        return total;
    }

    /// All links and ports must be gone.
    void clear() { fabrics_.clear(); }

private:
    Loop& loop_;
    SessionOptions options_; ///< Only what transports need, and so no copy of the secret.
    Maker make_fabric_;
    std::vector<std::unique_ptr<Fabric>> fabrics_;
};

} // namespace uvrdma::detail
