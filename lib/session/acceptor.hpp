#pragma once

#include "protocol/hello.hpp"
#include "session/gate.hpp"
#include "session/handshake.hpp"
#include "session/peer_names.hpp"
#include "session/ports.hpp"

#include <list>

namespace uvrdma::detail {

/// What lies behind a Listener: it answers clients, from its own ports or as a share of another session's.
class Acceptor final : public Task, public Member, private PortEvents, public std::enable_shared_from_this<Acceptor> {
public:
    using OnEndpoint = Callback<void(Endpoint)>;
    using OnRequest = Callback<void(Request)>;

    Acceptor(SessionCore& session, OnEndpoint on_endpoint);

    // One of these starts it, or throws an Error.
    void listen(std::string_view address, const Options& options);
    void share(const Acceptor& other, const ShareOptions& options);

    // These never change once it has started, so other threads may read them.
    const std::string& address() const { return address_; }
    std::uint16_t port() const { return port_; }
    const Options& options() const { return *options_; }

    bool is_on_thread() const { return !session_ || session_->loop()->is_on_thread(); }
    Loop& loop() const { return *loop_; }
    void set_on_request(OnRequest decide);
    void set_referenced(bool is_referenced);
    void set_on_close(Callback<void()> closed);
    const KnownMemory& memory() const { return *session_->memory(); }
    /// Keeps an unanswered client with this session, so that it can be given keys. Throws an Error.
    KeyHolder keep_for_keys(Handshake& handshake);
    /// `callback` may be null.
    void accept(Handshake& handshake, std::string_view private_data, std::shared_ptr<AcceptCallback> callback);
    void reject(Handshake& handshake, std::string_view private_data);
    /// `share` may belong to another thread.
    void hand_to(Handshake& handshake, Acceptor& share);

    void run() noexcept override;
    bool is_in_background() const override { return true; }
    void close() noexcept override;
    void abandon() noexcept override;
    void drop_callbacks() noexcept override;

private:
    // acceptor.cpp
    void on_incoming(std::unique_ptr<Incoming> incoming) override;
    void on_client_lost(const Address& peer, const Error& why) override;
    void on_trouble(const Error& error) noexcept override;

    void check_startable() const;
    void prepare_recipient();
    bool passes_gate(std::unique_ptr<Incoming>& incoming) noexcept;
    void assign(ArrivalPtr& arrival) noexcept;
    void assign_returned_clients();
    void handle_arrival(ArrivalPtr arrival) noexcept;
    std::shared_ptr<Handshake> begin_handshake(ArrivalPtr& arrival);
    void decide_on(const std::shared_ptr<Handshake>& handshake);
    Error try_to_open(Handshake& handshake, std::string_view private_data) noexcept;
    void turn_away(Incoming& incoming, protocol::Verdict verdict, const Error& why,
                   bool suggests_fallback = false) noexcept;
    void pass_on(ArrivalPtr arrival) noexcept;
    bool has_fallback_for(const Incoming& incoming) const;
    void on_opened(Handshake& handshake, const Error& error);
    void give_up(Handshake& handshake, const Error& why, bool suggests_fallback = false) noexcept;
    void report_failure(Handshake& handshake, const Error& why) noexcept;
    void forget(Handshake& handshake);
    void log(const Address& peer, const Error& error, Urgency urgency = Urgency::routine) noexcept;
    void stop() noexcept;

    // acceptor_room.cpp
    bool has_room(std::size_t unannounced, bool insist) override;
    bool must_wait_for_room();
    bool end_if_stalled(Handshake& handshake, std::chrono::milliseconds since) noexcept;
    Handshake* longest_holder_of_memory() const;
    void open_connection(Handshake& handshake, std::string_view private_data) noexcept;
    void postpone(Handshake& handshake, std::string_view private_data);
    void take_up(Handshake& postponed) noexcept;
    void open_postponed_connections() noexcept;
    void look_for_room_soon();
    void start_timer();
    void on_timer();

    SessionCore* session_;
    std::shared_ptr<Loop> loop_;
    std::shared_ptr<const Options> options_;
    std::string address_;
    std::uint16_t port_ = 0;
    std::shared_ptr<Distributor> distributor_;
    std::shared_ptr<const Secret> secret_;

    std::unique_ptr<Gate> gate_; ///< Null on the plain protocol, whose private data may be anything.
    std::shared_ptr<PeerNames> names_;
    std::unique_ptr<Ports> ports_;
    Distributor::Recipient recipient_;
    std::unique_ptr<Waker> waker_;
    bool is_share_ = false;
    Arrivals arrivals_;
    std::list<std::shared_ptr<Handshake>> handshakes_; ///< Oldest first.
    std::size_t postponed_count_ = 0;
    bool may_have_memory_ = false; ///< Something has changed since a connection was last postponed.
    std::unique_ptr<Timer> timer_;
    // Shared, so that a callback survives being replaced or dropped while it runs.
    std::shared_ptr<OnEndpoint> on_endpoint_;
    std::shared_ptr<OnRequest> on_request_;
    std::shared_ptr<Task> on_close_; ///< Made when it is set, so that closing needs no memory.
};

} // namespace uvrdma::detail
