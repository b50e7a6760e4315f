#pragma once

#include "base/budget.hpp"
#include "loop/descriptor.hpp"
#include "transport/shm/format.hpp"

#include <memory>

namespace uvrdma::detail::shm {

/// A process may have so many. Linux allows it 65,530 mappings by default, and malloc needs some.
constexpr std::size_t max_mappings = 30'000;

/// Makes the file for a connection's rings. It has no name, and its size can never change. Throws an Error.
Descriptor make_sealed_file();

/// That file in this process's memory. Each ring is open only as far as its resting size, because `mlockall` would give
/// pages to all that can be touched.
class Mapping {
public:
    /// Throws an Error if touching the file could ever raise a signal, or if it cannot be mapped.
    explicit Mapping(const Descriptor& file);

    Ring clients_ring() const { return Ring(start_.get()); }
    Ring servers_ring() const { return Ring(start_.get() + ring_size); }

private:
    struct Unmap {
        void operator()(std::byte* start) const noexcept;
    };

    Budget::Lease address_space_;
    std::unique_ptr<std::byte, Unmap> start_;
};

/// Lets this process touch all of a ring. False if the kernel refuses.
bool try_open(Ring ring);
/// Undoes that, unless the process has so many connections that it cannot spare the mappings.
void close_beyond_resting_size(Ring ring);
/// Gives the first `size` bytes of a ring their pages. False if the host has none to spare.
bool try_populate(Ring ring, std::size_t size);
/// Frees the pages behind the first `size` bytes, in both processes.
void free_pages_beyond(Ring ring, std::size_t size);

} // namespace uvrdma::detail::shm
