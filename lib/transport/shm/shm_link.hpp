#pragma once

#include "loop/loop.hpp"
#include "transport/link.hpp"
#include "transport/shm/local_socket.hpp"
#include "transport/shm/mapping.hpp"
#include "transport/shm/record_receiver.hpp"
#include "transport/shm/record_sender.hpp"

namespace uvrdma::detail::shm {

/// What a move gathers for the link.
struct LinkResources {
    explicit LinkResources(Budget& budget) : lease(budget, Need::optional) {}

    Budget::Lease lease;
    LocalSocket socket;
    std::unique_ptr<Mapping> memory;
};

/// A link through two rings in shared memory. A socket beside them wakes a side that sleeps, and shows the peer's end.
/// It is open from the start, and takes over the addresses and keys of the connection's first link.
class ShmLink final : public Link, private Pollable {
public:
    struct Parts {
        Loop& loop;
        Link& first_link;
        LinkEvents& events;
        bool is_client;
    };

    static LinkPtr make(const Parts& parts, LinkResources resources);

    void destroy() noexcept override { delete this; }
    const LinkFacts& facts() const override { return facts_; }
    Domain& domain() override { return keys_; }
    void hand_to(LinkEvents& events) override { responder_.hand_to(events); }
    void post(WorkPtr work) override { responder_.post(std::move(work)); }
    void push() override;
    void read_now() override;
    std::byte* room_to_send(std::size_t size) override;
    void send_at_once(std::size_t size) override;
    void disconnect() override;
    void note_framed_peer(bool /*has_device*/) override {}
    void check_alive() override {}

private:
    /// A link only moves down this list.
    enum class State : std::uint8_t {
        open,
        draining,  ///< The owner has asked to disconnect, and work is still going out.
        peer_gone, ///< The peer has hung up. What it has written is still read.
        failed,    ///< The next poll tells the owner, who must not be told during a call.
        ended,
    };

    ShmLink(const Parts& parts, LinkResources resources);
    ~ShmLink() = default;

    void poll() override;
    void on_polling_stopped() override;
    void on_bell(int status);
    void answer_bell();
    void note_hang_up();
    void exchange();
    template <class Step> void fail_on_error(Step&& step);
    void receive();
    void transmit();
    void note_traffic(std::size_t bytes);
    void wake_reader();
    void ring_bell();
    void end_if_over();
    Error explain_hang_up() const;
    void fail(const Error& error);
    void end(const Error& error);

    Loop& loop_;
    KeyTable& keys_;
    std::unique_ptr<Mapping> memory_;
    RingReader reader_;
    RingWriter writer_;
    RingGrowth growth_;
    Responder responder_;
    RecordSender sender_;
    RecordReceiver receiver_;
    State state_ = State::open;
    bool has_rung_ = false;     ///< The socket is readable.
    bool was_caught_up_ = true; ///< The last look found the ring empty.
    LocalSocket socket_;
    Watcher watcher_;
    Error failure_;
    LinkFacts facts_;
};

} // namespace uvrdma::detail::shm
