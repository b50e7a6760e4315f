#include "api/layouts.hpp"
#include "base/errors.hpp"
#include "group/group_member.hpp"
#include "session/acceptor.hpp"
#include "session/connector.hpp"
#include "session/options_check.hpp"
#include "transport/table.hpp"

#include <cassert>
#include <cstring>

namespace uvrdma {
namespace {

using namespace detail;

SessionCore& on_its_thread(const std::shared_ptr<SessionCore>& core) {
    assert(core->loop()->is_on_thread() && "a Session belongs to its loop's thread");
    return *core;
}

} // namespace

Session::Session(uv_loop_t* loop, const SessionOptions& options, std::size_t end_of_fields) {
    if (!loop) throw Error(std::errc::invalid_argument, "a session needs a loop");
    const SessionOptions own = in_own_layout(options, end_of_fields, session_option_fields);
    check(own);
    core_ = std::make_shared<SessionCore>(loop, own, make_fabric);
}

Session::Session(std::shared_ptr<SessionCore> core) noexcept : core_(std::move(core)) {}

Session::~Session() {
    core_->destroy();
}

Listener Session::listen_with_layout(std::string_view address, Callback<void(Endpoint)>& on_endpoint,
                                     const Options& options, std::size_t end_of_fields) {
    auto acceptor = std::make_shared<Acceptor>(on_its_thread(core_), std::move(on_endpoint));
    acceptor->listen(address, in_own_layout(options, end_of_fields, option_fields));
    return Internals::listener(std::move(acceptor));
}

Listener Session::share(const Listener& listener, Callback<void(Endpoint)> on_endpoint) {
    return share(listener, std::move(on_endpoint), {});
}

Listener Session::share_with_layout(const Listener& listener, Callback<void(Endpoint)>& on_endpoint,
                                    const ShareOptions& options, std::size_t end_of_fields) {
    auto acceptor = std::make_shared<Acceptor>(on_its_thread(core_), std::move(on_endpoint));
    acceptor->share(Internals::acceptor(listener), in_own_layout(options, end_of_fields, share_option_fields));
    return Internals::listener(std::move(acceptor));
}

Attempt Session::connect_with_layout(std::string_view address, Callback<void(const Error&, Endpoint)>& done,
                                     const Options& options, std::size_t end_of_fields) {
    Connector::MakePrivateData none;
    return connect_with_keys(address, done, none, options, end_of_fields);
}

Attempt Session::connect_with_keys(std::string_view address, Callback<void(const Error&, Endpoint)>& done,
                                   Callback<std::string(const KeySource&)>& make_private_data, const Options& options,
                                   std::size_t end_of_fields) {
    if (!done) throw Error(std::errc::invalid_argument, "connect needs a callback");
    if (core_->loop()->is_stopped()) return {};
    const Options own = in_own_layout(options, end_of_fields, option_fields);
    const auto connector =
        std::make_shared<Connector>(on_its_thread(core_), address, std::move(done), std::move(make_private_data));
    connector->start(own);
    return Internals::attempt(connector);
}

Group Session::join_with_layout(std::string_view address, const GroupOptions& options, std::size_t end_of_fields) {
    SessionCore& core = on_its_thread(core_);
    require_argument(!core.secret(), "join: a session with a secret cannot join a group, which is open to anyone");
    auto member = std::make_shared<GroupMember>(core.loop(), core.members(), address);
    member->join(core.fabrics(), in_own_layout(options, end_of_fields, group_option_fields));
    return Internals::group(std::move(member));
}

Region Session::expose(std::span<const std::byte> memory, bool constant, Access access) {
    const bool writable = access != Access::read;
    if (memory.empty()) throw Error(std::errc::invalid_argument, "expose: the memory is empty");
    if (constant && writable) {
        throw Error(std::errc::invalid_argument, "expose: constant memory allows only Access::read");
    }
    const Rights rights{.local_write = writable, .remote_read = access != Access::write, .remote_write = writable};
    Region region;
    Internals::range(region) = std::make_unique<KnownRange>(on_its_thread(core_).memory(), memory, rights);
    return region;
}

Buffer Session::allocate(std::size_t size) {
    return Internals::buffer(on_its_thread(core_).memory()->allocate(size));
}

std::vector<Endpoint> Session::endpoints() const {
    std::vector<Endpoint> endpoints;
    for (const auto& member : on_its_thread(core_).members().all()) {
        auto connection = std::dynamic_pointer_cast<Connection>(member);
        if (!connection || !connection->description().has_opened) continue;
        endpoints.push_back(Internals::endpoint(std::move(connection)));
    }
    return endpoints;
}

void Session::fill_counters(void* counters, std::size_t end_of_fields) const {
    const SessionCounters now = on_its_thread(core_).counters();
    std::memcpy(counters, &now, std::min(end_of_fields, sizeof now));
}

void Session::on_log(Callback<void(std::string_view)> write_line) {
    on_its_thread(core_).loop()->set_log_writer(std::move(write_line));
}

Completion Session::log_writer() const {
    return [loop = std::weak_ptr(core_->loop())](const Error& error) {
        if (const auto alive = loop.lock()) alive->log(error ? error : no_memory());
    };
}

void Session::close(Callback<void()> closed) {
    on_its_thread(core_).close(std::move(closed));
}

void Attempt::cancel() const {
    if (const auto connector = connector_.lock()) connector->cancel();
}

} // namespace uvrdma
