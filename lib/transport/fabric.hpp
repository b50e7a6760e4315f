#pragma once

#include "base/tls.hpp"
#include "transport/group_link.hpp"
#include "transport/link.hpp"
#include "transport/waiting_room.hpp"

#include <uvrdma/options.hpp>

#include <functional>
#include <optional>

namespace uvrdma::detail {

/// The most that a user may ask for as `receive_count`.
constexpr std::size_t max_receive_count = 16384;

/// The first message on the new link of a move has this size, which is that of the largest packet of RDMA.
constexpr std::size_t move_test_size = 4 * kibibyte;

/// The sizes of a link's queues. A device's rings cannot grow, so they are chosen before the link is made.
struct QueuePlan {
    std::size_t receive_size = 0;
    std::size_t receives = 0;
    std::size_t max_receives = 0; ///< How many there may be with those of `Link::keep_extra_receives`.
    bool is_small = false;        ///< Its send queue saves memory, at some cost in speed.
};

/// Gives a link's private data, just before that goes out. The facts then have this side's device and address.
using MakeLinksData = std::function<std::string(const LinkFacts&)>;

struct LinkSettings {
    const Options& options;
    QueuePlan queues;
    MakeLinksData make_private_data;
    /// The peer is not trusted yet, so no key works on the link. It carries only messages that fit a receive.
    bool is_keyless = false;
    bool asks_for_crc = false;
    /// A connecting link tells `LinkEvents::on_ready_to_request`, and waits.
    bool awaits_request = false;
    /// The connection can do without it, so an attempt that is given up must not keep the loop running for minutes.
    /// It takes a first message of `move_test_size`, besides those of its plan.
    bool is_for_move = false;
    /// Encrypts all that follows the private data. Only `Link::ask_again` and what `hear_again` gives may have it.
    std::shared_ptr<Tls> tls{};
};

/// The machine has a device for the job, but this process cannot use it. Its code is `no_such_device`.
class UnusableDevice : public Error {
public:
    explicit UnusableDevice(std::string message) : Error(std::errc::no_such_device, std::move(message)) {}
};

class Fabric;

/// A client that waits for an answer. Destroying it unanswered drops the client.
class Incoming {
public:
    virtual ~Incoming() = default;

    virtual Transport transport() const = 0;
    virtual Bytes private_data() const = 0;
    virtual Address peer() const = 0;
    /// The address that the client has called.
    virtual Address local() const = 0;
    /// Why this transport cannot serve the client, if that is known before accepting it.
    virtual Error obstacle() const { return {}; }
    /// The TLS connection in which the client has proven the secret, or null.
    virtual std::shared_ptr<Tls> tls() const { return nullptr; }

    /// Cuts all ties to the session that heard it, so that another thread may answer. Throws an Error.
    virtual void detach() {}
    // In these two, `fabric` is the answering session's one of this transport. After an Error, it can still reject.
    virtual KeyHolder key_holder(Fabric& fabric) = 0;
    virtual LinkPtr accept(Fabric& fabric, const LinkSettings& settings, LinkEvents& events) = 0;
    virtual void reject(Bytes private_data) = 0;
};

/// What a port tells its owner. A handler neither calls the port nor destroys it.
class PortEvents {
public:
    virtual void on_incoming(std::unique_ptr<Incoming> incoming) = 0;
    /// Whether another handshake may start. If `insist`, a stalled one is ended to make room.
    virtual bool has_room(bool insist) = 0;
    /// Where the port's own clients wait, until they have made their requests.
    virtual WaitingRoom& waiting_room() = 0;
    /// A client was dropped before it had made its request.
    virtual void on_client_lost(const Address& peer, const Error& why) = 0;
    /// Something else went wrong, and the port goes on.
    virtual void on_trouble(const Error& error) = 0;

protected:
    ~PortEvents() = default;
};

/// Listens on one address until it is destroyed.
class Port {
public:
    virtual ~Port() = default;
    virtual std::uint16_t number() const = 0;
    /// False while its device is away.
    virtual bool is_listening() const { return true; }
    /// Listens anew if another device has its address now, as after a bond's failover, or another interface.
    virtual void follow_address(bool /*has_other_interface*/) {}
    /// Moves a TCP port to exactly these addresses. It tries them all, and then throws the first Error.
    virtual void move_to(const std::vector<Address>& /*addresses*/) {}
};

struct PortSettings {
    const Options& options;
    Address address;
    /// Some iWARP devices listen on the host's own TCP port. If that is taken, they call this and try again.
    std::function<void()> free_tcp_port{};
};

/// One transport of one session. Its calls throw an Error when they fail at once.
class Fabric {
public:
    /// Stops all access to registered memory. Its links and ports have been destroyed by then.
    virtual ~Fabric() = default;

    virtual Transport transport() const = 0;
    /// The queues for the next link of the framed protocol. The answer changes as links and locked memory come and go.
    virtual QueuePlan plan_frame_queues() const = 0;
    virtual void add_locked_memory(LockedMemory& /*total*/) const {}

    /// Fails with `no_such_device` if this transport does not serve the address.
    virtual std::unique_ptr<Port> listen(const PortSettings& settings, PortEvents& events) = 0;
    virtual LinkPtr connect(const Address& peer, const std::optional<Address>& source, const LinkSettings& settings,
                            LinkEvents& events) = 0;
    /// Fails with `no_such_device` if this transport has no multicast on the interface.
    virtual std::unique_ptr<GroupLink> join(const GroupSettings& /*settings*/, GroupEvents& /*events*/) {
        throw Error(std::errc::no_such_device, "this transport has no multicast");
    }
};

} // namespace uvrdma::detail
