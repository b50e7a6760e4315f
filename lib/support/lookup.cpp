#include "support/lookup.hpp"

#include "support/errors.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

int start(Loop& loop, uv_getaddrinfo_t& request, uv_getaddrinfo_cb done, const std::string& host) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    return uv_getaddrinfo(loop.uv(), &request, done, host.c_str(), nullptr, &hints);
}

Error lookup_error(int status, const std::string& host) {
    if (status == UV_EMFILE || status == UV_ENFILE) return libuv_error(status, "getaddrinfo");
    return {Errc::unknown_host, "unknown host \"" + printable(host) + "\" (" + uv_strerror(status) + ")"};
}

std::vector<Address> take_addresses(addrinfo* found, std::uint16_t port) {
    std::vector<Address> addresses;
    for (const addrinfo* entry = found; entry; entry = entry->ai_next) {
        const Address address = Address(entry->ai_addr).with_port(port);
        const auto same = [&](const Address& known) { return known.host() == address.host(); };
        if (std::none_of(addresses.begin(), addresses.end(), same)) addresses.push_back(address);
    }
    uv_freeaddrinfo(found);
    return addresses;
}

} // namespace

struct Lookup::Job {
    uv_getaddrinfo_t request;
    Loop::Hold hold;
    HostAndPort name;
    Handler handler;
    Lookup* owner;

    static void finish(uv_getaddrinfo_t* request, int status, addrinfo* found) {
        const std::unique_ptr<Job> job(static_cast<Job*>(request->data));
        auto addresses = take_addresses(found, job->name.port);
        if (!job->owner) return;
        job->owner->job_ = nullptr;
        job->hold.loop().dispatch(
            [&] { job->handler(status == 0 ? Error() : lookup_error(status, job->name.host), std::move(addresses)); });
    }
};

Lookup::Lookup(Loop& loop, const HostAndPort& name, Handler handler)
    : job_(new Job{{}, Loop::Hold(loop), name, std::move(handler), this}) {
    job_->request.data = job_;
    if (const int status = start(loop, job_->request, Job::finish, name.host)) {
        delete job_;
        throw lookup_error(status, name.host);
    }
}

Lookup::~Lookup() {
    if (!job_) return;
    job_->owner = nullptr;
    uv_cancel(reinterpret_cast<uv_req_t*>(&job_->request));
}

std::vector<Address> Lookup::now(Loop& loop, const HostAndPort& name) {
    if (const auto address = Address::numeric(name.host, name.port)) return {*address};
    uv_getaddrinfo_t request{};
    if (const int status = start(loop, request, nullptr, name.host)) throw lookup_error(status, name.host);
    return take_addresses(request.addrinfo, name.port);
}

} // namespace uvrdma::detail
