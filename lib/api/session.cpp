#include "base/errors.hpp"
#include "group/group_member.hpp"
#include "session/acceptor.hpp"
#include "session/options_check.hpp"
#include "session/redialer.hpp"
#include "transport/table.hpp"

#include <cassert>

namespace uvrdma {
namespace {

using namespace detail;

SessionCore& on_its_thread(const std::shared_ptr<SessionCore>& core) {
    assert(core->loop()->is_on_thread() && "a Session belongs to its loop's thread");
    return *core;
}

/// Throws an Error if the session's loop will not run what is about to start.
SessionCore& ready_to_start(const std::shared_ptr<SessionCore>& core) {
    Loop& loop = *core->loop();
    loop.require_usable();
    if (loop.is_closed_by_host()) throw closed_by_host_error();
    loop.prepare_scheduling(); // so that no handle of a transport is there without the anchor
    return on_its_thread(core);
}

} // namespace

Session::Session(uv_loop_t* loop, const SessionOptions& options) {
    if (!loop) throw Error(std::errc::invalid_argument, "a session needs a loop");
    check(options);
    core_ = std::make_shared<SessionCore>(loop, options, make_fabric);
}

Session::Session(std::shared_ptr<SessionCore> core) noexcept : core_(std::move(core)) {}

Session::~Session() {
    core_->destroy();
}

Listener Session::listen(std::string_view address, Callback<void(Endpoint)> on_endpoint, const Options& options) {
    auto acceptor = std::make_shared<Acceptor>(ready_to_start(core_), std::move(on_endpoint));
    acceptor->listen(address, options);
    return Internals::listener(std::move(acceptor));
}

Listener Session::share(const Listener& listener, Callback<void(Endpoint)> on_endpoint, const ShareOptions& options) {
    auto acceptor = std::make_shared<Acceptor>(ready_to_start(core_), std::move(on_endpoint));
    acceptor->share(Internals::acceptor(listener), options);
    return Internals::listener(std::move(acceptor));
}

Attempt Session::connect(std::string_view address, Callback<void(const Error&, Endpoint)> done, const Options& options,
                         Callback<std::string(const KeySource&)> make_private_data) {
    if (!done) throw Error(std::errc::invalid_argument, "connect needs a callback");
    SessionCore& core = ready_to_start(core_);
    if (core.loop()->is_stopped()) return {};
    const auto connector = std::make_shared<Connector>(core, address, std::move(done), std::move(make_private_data));
    connector->start(options);
    return Internals::attempt(connector);
}

Attempt Session::keep_connected(std::string_view address, Callback<void(Endpoint)> on_endpoint,
                                const Options& options) {
    const auto redialer = std::make_shared<Redialer>(ready_to_start(core_), address, std::move(on_endpoint), options);
    redialer->start();
    return Internals::attempt(redialer);
}

Group Session::join(std::string_view address, const GroupOptions& options) {
    SessionCore& core = ready_to_start(core_);
    require_argument(!core.secret(), "join: a session with a secret cannot join a group, which is open to anyone");
    auto member = std::make_shared<GroupMember>(core.loop(), core.members(), address, options);
    member->join(core.fabrics());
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
        if (!connection) continue;
        endpoints.push_back(Internals::endpoint(std::move(connection)));
    }
    return endpoints;
}

SessionCounters Session::counters() const {
    return on_its_thread(core_).counters();
}

void Session::on_log(Callback<void(std::string_view)> write_line) {
    on_its_thread(core_).loop()->set_log_writer(std::move(write_line));
}

void Session::log(std::string_view line) {
    on_its_thread(core_).loop()->log({std::error_code(), std::string(line)});
}

Completion Session::log_writer() const {
    return [loop = std::weak_ptr(core_->loop())](const Error& error) {
        // A task that receives until its endpoint closes ends in this way.
        const Urgency urgency = error == Errc::closed ? Urgency::routine : Urgency::urgent;
        if (const auto alive = loop.lock()) alive->log(error ? error : no_memory(), urgency);
    };
}

void Session::close(Callback<void()> closed) {
    on_its_thread(core_).loop()->end_when_owned(
        [core = core_.get(), closed = std::move(closed)]() mutable { core->close(std::move(closed)); });
}

void Attempt::cancel() const {
    if (const auto dialer = dialer_.lock()) dialer->cancel_when_owned();
}

} // namespace uvrdma
