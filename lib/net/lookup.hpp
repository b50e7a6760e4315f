#pragma once

#include "loop/loop.hpp"
#include "net/address.hpp"

#include <uvrdma/error.hpp>

#include <vector>

namespace uvrdma::detail {

/// Looks up a host name on libuv's thread pool. Destroying it cancels the lookup.
class Lookup {
public:
    using Handler = Callback<void(const Error&, std::vector<Address>)>;

    Lookup(Loop& loop, const HostAndPort& name, Handler handler);
    Lookup(const Lookup&) = delete;
    Lookup& operator=(const Lookup&) = delete;
    ~Lookup();

private:
    struct Job;
    Job* job_;
};

} // namespace uvrdma::detail
