#pragma once

#include "session/gate.hpp"
#include "session/peer_names.hpp"
#include "session/ports.hpp"
#include "session/reception.hpp"

namespace uvrdma::detail {

/// What lies behind a Listener: it answers clients, from its own ports or as a share of another session's.
class Acceptor final : public Task,
                       public Member,
                       private PortEvents,
                       private Reception::Owner,
                       public std::enable_shared_from_this<Acceptor> {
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
    KeyHolder keep_for_keys(Applicant& applicant);
    /// `callback` may be null.
    void accept(Applicant& applicant, std::string_view private_data, std::shared_ptr<AcceptCallback> callback);
    void reject(Applicant& applicant, std::string_view private_data);
    /// `share` may belong to another thread.
    void hand_to(Applicant& applicant, Acceptor& share);

    void run() noexcept override;
    bool is_in_background() const override { return true; }
    void close() noexcept override;
    void abandon() noexcept override;
    void drop_callbacks() noexcept override;

private:
    void on_incoming(std::unique_ptr<Incoming> incoming) override;
    bool has_room(bool insist) override { return reception_->has_room(arrivals_.size(), insist); }
    WaitingRoom& waiting_room() override { return reception_->room(); }
    void on_client_lost(const Address& peer, const Error& why) override { reception_->note_lost(peer, why); }
    void on_trouble(const Error& error) noexcept override;
    void on_room() noexcept override;
    void on_proven(Handshake::Proven proven, const Address& client) override;
    void on_opened(const std::shared_ptr<Connection>& connection, AcceptCallback* callback) override;

    void check_startable() const;
    void prepare_to_receive();
    void take_in(std::unique_ptr<Incoming> incoming, Gate::Standing standing) noexcept;
    void assign(ArrivalPtr& arrival) noexcept;
    void assign_returned_clients();
    bool must_wait_for_room();
    void handle_arrival(ArrivalPtr arrival) noexcept;
    std::shared_ptr<Applicant> admit(ArrivalPtr& arrival);
    void decide_on(const std::shared_ptr<Applicant>& applicant);
    void pass_on(ArrivalPtr arrival) noexcept;
    void stop() noexcept;

    SessionCore* session_;
    std::shared_ptr<Loop> loop_;
    std::shared_ptr<const Options> options_;
    std::string address_;
    std::uint16_t port_ = 0;
    std::shared_ptr<Distributor> distributor_;
    std::shared_ptr<Switchboard> switchboard_;
    std::shared_ptr<const Secret> secret_;

    std::unique_ptr<Reception> reception_;
    std::unique_ptr<Gate> gate_; ///< Null on the plain protocol, whose private data may be anything.
    std::shared_ptr<PeerNames> names_;
    std::unique_ptr<Ports> ports_;
    Distributor::Recipient recipient_;
    std::unique_ptr<Waker> waker_;
    bool is_share_ = false;
    Arrivals arrivals_;
    bool may_have_memory_ = false; ///< Something has changed since a connection was last postponed.
    // Shared, so that a callback survives being replaced or dropped while it runs.
    std::shared_ptr<OnEndpoint> on_endpoint_;
    std::shared_ptr<OnRequest> on_request_;
    std::shared_ptr<Task> on_close_; ///< Made when it is set, so that closing needs no memory.
};

} // namespace uvrdma::detail
