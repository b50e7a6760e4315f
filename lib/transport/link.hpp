#pragma once

#include "net/address.hpp"
#include "transport/loan.hpp"
#include "transport/work.hpp"

#include <uvrdma/error.hpp>

#include <chrono>
#include <string>

namespace uvrdma::detail {

/// `Link::check_alive` is called this many times in each keep-alive timeout.
constexpr int checks_per_keep_alive_timeout = 6;

/// A number that came with a message or a write.
struct Immediate {
    std::uint32_t value = 0;
    bool is_of_write = false;
    std::size_t size = 0; ///< That of the message or write.
};

/// What a link tells its owner. A handler only takes notes: it neither throws, nor destroys the link, nor makes a
/// call to it that starts work. Only `on_complete` and `on_ready_to_request` may be called from inside a call.
class LinkEvents {
public:
    /// The link knows its device and its domain, and waits for `Link::request`.
    virtual void on_ready_to_request() {}
    /// The link is up. The connecting side gets the private data of the acceptance.
    virtual void on_established(Bytes /*private_data*/) {}
    /// The listener said no. Nothing follows.
    virtual void on_rejected(Bytes /*private_data*/) {}
    /// A message: `bytes`, valid during the call, then `placed` more that went where `direct_target` said.
    /// Its receive is posted again before the owner next runs.
    /// Returns whether the owner would like to run before more arrives.
    virtual bool on_receive(Bytes bytes, std::size_t placed) = 0;
    /// If it came with a message, `on_receive` follows.
    virtual void on_immediate(const Immediate& /*immediate*/) {}
    /// Whether the owner has more to deliver than one run takes. A link that can leave its input unread should.
    virtual bool is_backlogged() const { return false; }
    /// A message of `size` bytes is arriving, and begins with `start`. Returns where its last bytes, which
    /// include all that follow `start`, should go to save a copy; or nothing. A link need not ask.
    virtual MutableBytes direct_target(Bytes start, std::size_t size) = 0;
    /// The work's memory is free or, for a read, filled. Sends and writes may overtake reads; reads keep their order.
    virtual void on_complete(WorkPtr work) = 0;
    /// `Link::has_work_on_device` has become false.
    virtual void on_device_drained() {}
    /// The link is over, after every message that arrived. No error means an orderly disconnect. Nothing follows.
    virtual void on_end(const Error& error) = 0;

protected:
    ~LinkEvents() = default;
};

/// One byte that the peer may always read, for its fences.
struct Landmark {
    std::uint64_t address = 0;
    std::uint32_t rkey = 0;
};

/// What an established link is like.
struct LinkFacts {
    Address local;
    Address peer;
    std::string device;
    std::uint64_t serial = 0;          ///< Tells the links of one domain apart, where the domain cares.
    std::size_t max_transfer = 0;      ///< The longest single work.
    std::size_t max_head = 0;          ///< The longest send that may have a head.
    std::size_t max_reads = 0;         ///< How many reads may be outstanding.
    std::optional<Landmark> landmark;  ///< For the first frame to name.
    const char* shortcoming = nullptr; ///< What makes it slower than it could be, for the log.
    bool has_device = false;           ///< An RDMA device runs the link, and not this library's own code on the loop.
    bool has_atomics = false;
    bool shares_memory = false;
    bool is_encrypted = false;
    bool may_move = false;           ///< The peer may be on this host, and the domain is a KeyTable, as a move needs.
    bool sends_immediates = false;   ///< A send or a write may carry `Work::immediate`.
    bool must_receive_first = false; ///< This side may post nothing before it has received a message.
    bool host_may_reject = false;    ///< A rejection without data may come from the listener's host.
};

class Incoming;
struct LinkSettings;
class Link;

struct LinkDeleter {
    void operator()(Link* link) const noexcept;
};

using LinkPtr = std::unique_ptr<Link, LinkDeleter>;

/// One reliable connection. It promises only what iWARP does: work starts in the order of posting, and a message
/// that finds no receive, or one too short, is fatal. After a call has thrown, the link can only be destroyed.
class Link {
public:
    /// Aborts the link. When this returns, no memory of any work is touched again.
    virtual void destroy() noexcept = 0;

    virtual const LinkFacts& facts() const = 0;
    /// Where the keys for its peer are made, even if they do not work on this link.
    virtual Domain& domain() = 0;
    /// From now on it tells `events`.
    virtual void hand_to(LinkEvents& events) = 0;
    /// Asks the listener, after `on_ready_to_request`.
    virtual void request() {}
    /// While connecting: whether the peer's host is known to have the request, so that only its answer is missing.
    virtual bool has_reached_peer() const { return false; }

    // These two are for a link between two sides with no device, once neither has more to send on it. Each side begins
    // a second link on the same path, with no request in between. The first link can then only be destroyed.
    virtual LinkPtr ask_again(const LinkSettings& settings);
    virtual std::unique_ptr<Incoming> hear_again();

    /// Why the body of a foreign work cannot be posted here, or no error.
    virtual Error check_foreign(Bytes /*request*/) const { return {}; }
    /// Makes a read of no bytes a fence, which may then have a body. False if it has to wait for `note_first_frame`.
    virtual bool try_make_fence(Work& read) {
        read.remote_address = 0;
        read.rkey = rkey_of_nothing;
        return true;
    }
    /// Whether it could use `Work::registration` for `size` bytes of such work, so that a search for one pays.
    virtual bool wants_registration(WorkKind /*kind*/, std::size_t /*size*/) { return false; }
    /// Queues work. The caller bounds how much is outstanding.
    virtual void post(WorkPtr work) = 0;
    /// Starts all that is queued.
    virtual void push() = 0;
    /// A short cut for a small message, which needs no work: room for `size` bytes, which `send_at_once` must then
    /// send before any other call. Null if it could not start now, or is too long.
    virtual std::byte* room_to_send(std::size_t /*size*/) { return nullptr; }
    virtual void send_at_once(std::size_t /*size*/) {}
    /// Makes some of the first bytes readable to the peer, where they lie or as a copy. The key never reaches anything
    /// that was meant for another peer.
    virtual Loan lend(const Unsent& unsent) {
        return unsent.begins_long() ? lend_in_place(domain(), unsent.extent(0)) : Loan{Loan::Verdict::too_short};
    }
    /// The peer has taken the bytes of that loan. A handler may call this.
    virtual void end_oldest_loan() {}
    /// Passes on what has arrived, without waiting for the loop to poll.
    virtual void read_now() {}
    /// Tries to keep `count` receives posted beyond the first ones, and returns how many of them it does. A handler may
    /// lower the count. A receive that is retired in this way is freed once a message has passed through it.
    virtual std::size_t keep_extra_receives(std::size_t count) { return count; }
    /// Whether some still wait for that.
    virtual bool has_retired_receives() const { return false; }
    /// On the plain protocol, whether a device has yet to finish work, which may have been copied and completed.
    virtual bool has_work_on_device() const { return false; }
    /// Ends the link in order, once all work is out. `on_end` follows.
    virtual void disconnect() = 0;
    /// For an owner that is about to destroy the link. A device answers fences by itself, so the peer may know that
    /// messages have arrived which the owner has not been given. This stops the device, and passes those on.
    virtual void stop_receiving() noexcept {}
    /// For an owner that is about to destroy the link. What the kernel has taken then still goes out, as on a socket.
    virtual void keep_sent_data() noexcept {}

    /// Tells that the peer is uvrdma, and whether an RDMA device runs its side of the link.
    virtual void note_framed_peer(bool has_device) = 0;
    /// Tells what that peer has named in its first frame. A handler may call this.
    virtual void note_first_frame(const std::optional<Landmark>& /*peers_landmark*/) {}
    /// Ends the link if the peer's host has stopped answering.
    virtual void check_alive() = 0;

    virtual std::size_t registered_bytes() const { return 0; }

protected:
    ~Link() = default;
};

inline void LinkDeleter::operator()(Link* link) const noexcept {
    link->destroy();
}

/// Why a link ends when `check_alive` gives up.
inline Error silent_peer_error() {
    return {std::errc::timed_out, "the peer's host has stopped answering (keep_alive_timeout)"};
}

inline Error disconnected_in_handshake_error() {
    return {std::errc::connection_reset, "the peer disconnected during the handshake"};
}

inline Error disconnected_in_message_error() {
    return {std::errc::connection_reset, "the peer disconnected in the middle of a message"};
}

} // namespace uvrdma::detail
