#pragma once

#include "base/block.hpp"
#include "transport/link.hpp"

#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace uvrdma::detail {

class KnownMemory;

/// Memory whose lifetime the library knows, so that its registrations can be kept: a Region's, or an allocation's.
/// No other registration is cached by its address. That would need hooks in malloc, and a stale entry would corrupt
/// data silently.
class KnownRange {
public:
    /// An allocation has no `exposed` rights.
    KnownRange(std::shared_ptr<KnownMemory> memory, Bytes bytes, std::optional<Rights> exposed);
    KnownRange(const KnownRange&) = delete;
    KnownRange& operator=(const KnownRange&) = delete;
    ~KnownRange();

    Bytes bytes() const { return bytes_; }
    Rights exposed_rights() const { return exposed_.value_or(Rights()); }
    const std::shared_ptr<KnownMemory>& memory() const { return memory_; }

    /// The registration behind a Region's keys, made once for each domain. Nothing else uses it, so nothing else
    /// opens the region to peers, or is harmed by its end. Throws an Error.
    Registration& open_to_peers(Domain& domain);

private:
    friend class KnownMemory;
    using Index = std::multimap<std::uintptr_t, KnownRange*>;

    std::shared_ptr<KnownMemory> memory_;
    Bytes bytes_;
    std::optional<Rights> exposed_;
    Index::iterator entry_;
    std::vector<std::pair<const Domain*, RegistrationPtr>> opened_;
};

/// A session's known ranges, and the registrations that it keeps of them to speed its own operations up.
/// Allocations end on any thread, hence the lock; small transfers never come here.
class KnownMemory : public std::enable_shared_from_this<KnownMemory> {
public:
    /// A registration that covers `bytes`, if they lie in a known range that has or can get one. Keep it for as long as
    /// it is used. It gives peers no rights, because it covers more than one operation does, and outlasts it.
    std::shared_ptr<Registration> find(Bytes bytes, Domain& domain, bool is_written);

    /// Returns zeroed bytes. Throws an Error if there is no memory.
    BlockPtr allocate(std::size_t size);

private:
    friend class KnownRange;
    struct Allocation;

    struct Kept {
        const Domain* domain;
        std::shared_ptr<Registration> registration;
    };

    KnownRange* range_around(Bytes bytes) const;
    std::shared_ptr<Registration> registration_of(const KnownRange& range, Domain& domain, Rights rights);
    void give_way() noexcept;

    std::mutex mutex_;
    KnownRange::Index ranges_;
    std::multimap<const KnownRange*, Kept> kept_;
    Budget::Surplus surplus_{locked_memory(), [this] { give_way(); }};
};

} // namespace uvrdma::detail
