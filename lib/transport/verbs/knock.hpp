#pragma once

#include "loop/descriptor.hpp"
#include "loop/handles.hpp"
#include "loop/standard_descriptors.hpp"
#include "loop/system_errors.hpp"
#include "net/address.hpp"

#include <cerrno>

namespace uvrdma::detail::verbs {

/// Waits for any answer from a host's TCP. siw's own connect cannot be given up, and waits two minutes for a host that
/// is silent. This calls port 0, of which no program hears.
class Knock {
public:
    /// `on_answer` may destroy it. Throws an Error.
    Knock(Loop& loop, const Address& local, const Address& peer, Callback<void(int, int)> on_answer)
        : socket_(start(local.with_port(0), peer.with_port(0))), watcher_(loop, socket_.get(), std::move(on_answer)) {
        watcher_.watch(UV_WRITABLE);
    }

private:
    static Descriptor start(const Address& local, const Address& peer) {
        const StandardDescriptorGuard guard;
        Descriptor made(socket(peer.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
        if (!made || bind(made.get(), local.get(), local.size()) != 0) throw system_error(errno, "opening a socket");
        const bool is_on_its_way = connect(made.get(), peer.get(), peer.size()) == 0 || errno == EINPROGRESS;
        if (!is_on_its_way && errno != ECONNREFUSED) throw system_error(errno);
        return made;
    }

    Descriptor socket_;
    Watcher watcher_;
};

} // namespace uvrdma::detail::verbs
