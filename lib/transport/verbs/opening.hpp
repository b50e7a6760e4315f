#pragma once

#include "transport/fabric.hpp"
#include "transport/verbs/context.hpp"
#include "transport/verbs/knock.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace uvrdma::detail::verbs {

/// Takes a link's id through the handshake, and finds out the link's facts. Its calls throw an Error.
class Opening {
public:
    /// The link. It owns the id and gets its events, of which it asks `holds_back` first.
    class Owner : public CmHandler {
    public:
        virtual const QueuePair& create_queues(std::shared_ptr<Device> device, const CmId& id, bool is_keyless) = 0;
        virtual bool has_ended() const = 0;
        virtual void end(const Error& error) = 0;
        /// Follows `abandon`, once the id and its queues can be destroyed. It may destroy the opening.
        virtual void on_id_released() = 0;

    protected:
        ~Owner() = default;
    };

    enum class Progress : std::uint8_t { under_way, awaits_request, established, rejected, disconnected };

    Opening(Context& context, const LinkSettings& settings, Owner& owner, CmId& id, LinkFacts& facts);

    void connect(const Address& peer, const std::optional<Address>& source, const Options& options);
    /// Takes `request_id` only if it succeeds.
    void accept(CmId& request_id, const CmEvent& request, const Options& options);
    /// See `Link::request`.
    void request();
    bool has_reached_peer() const;

    /// Keeps an event that comes while a thread of the pool is at work. The owner is given it again afterwards.
    bool holds_back(const CmEvent& event);
    Progress advance(const CmEvent& event);
    /// Completes the facts, after `Progress::established`.
    void finish(const CmEvent& established);
    /// The link's owner has let go. From here on it does not use the context, which may be gone.
    void abandon() noexcept;

private:
    bool is_connector() const { return path_.has_value(); }
    void resolve_address();
    void knock_and_request();
    void prepare_device(const CmId& id);
    void refuse_own_port() const;
    void watch_for_silence();
    void hand_to_pool(int (*call)(rdma_cm_id*, rdma_conn_param*), rdma_conn_param parameters);
    void on_return_from_pool(int error);
    void release_id();

    Context& context_;
    Loop& loop_;
    Owner& owner_;
    CmId& id_;
    LinkFacts& facts_;
    MakeLinksData make_private_data_;
    std::chrono::milliseconds timeout_;
    bool is_framed_;
    bool is_keyless_;
    bool awaits_request_;
    bool may_fall_back_;
    bool is_for_move_;

    // These are the owner's.
    const Device* device_ = nullptr;
    const QueuePair* queues_ = nullptr;

    std::string private_data_;
    std::size_t read_depth_ = 0;                 ///< What this side has asked for.
    std::optional<HostProbes::Path> path_;       ///< Only the connecting side has one.
    std::chrono::milliseconds resolving_time_{}; ///< What all tries at the address have been given.
    std::unique_ptr<Knock> knock_;
    std::unique_ptr<Timer> probe_timer_;
    std::vector<CmEvent> early_events_;
    bool has_reached_peer_ = false;
    bool is_in_pool_ = false; ///< A thread of the pool is inside the handshake.
    bool awaits_iwarp_reply_ = false;
    bool is_abandoned_ = false;
};

} // namespace uvrdma::detail::verbs
