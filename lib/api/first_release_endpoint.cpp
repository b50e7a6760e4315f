// Programs that were built on the headers of release 0.1 call this, and have room for that release's counters.
// Today's <uvrdma/endpoint.hpp> gives the same name to an inline call, so the class is declared again here.

#include <uvrdma/export.hpp>

#include <array>
#include <cstdint>
#include <memory>

namespace uvrdma {

namespace detail {
class Connection;
} // namespace detail

struct FirstCounters {
    std::array<std::uint64_t, 8> values{};
};

class UVRDMA_API Endpoint {
public:
    FirstCounters counters() const;

private:
    void fill_counters(void* counters, std::size_t end_of_fields) const;

    std::shared_ptr<detail::Connection> connection_;
};

FirstCounters Endpoint::counters() const {
    FirstCounters now;
    fill_counters(&now, sizeof now);
    return now;
}

} // namespace uvrdma
