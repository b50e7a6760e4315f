#pragma once

#include "transport/fabric.hpp"
#include "transport/fences.hpp"
#include "transport/nudger.hpp"
#include "transport/verbs/lender.hpp"
#include "transport/verbs/opening.hpp"
#include "transport/verbs/queue_plans.hpp"
#include "transport/verbs/receive_queue.hpp"
#include "transport/verbs/send_queue.hpp"

namespace uvrdma::detail::verbs {

/// A reliable connection on an RDMA device.
class VerbsLink final : public Link, private Opening::Owner, private DeviceUser, private Pollable {
public:
    static LinkPtr connect(Context& context, const Address& peer, const std::optional<Address>& source,
                           const LinkSettings& settings, LinkEvents& events);
    /// Takes `id` only if it succeeds.
    static LinkPtr accept(Context& context, CmId& id, const CmEvent& event, const LinkSettings& settings,
                          LinkEvents& events);

    rdma_cm_id* id() const { return id_.get(); }

    void destroy() noexcept override;
    const LinkFacts& facts() const override { return facts_; }
    Domain& domain() override { return device_->domain(); }
    void hand_to(LinkEvents& events) override;
    void request() override { opening_->request(); }
    bool has_reached_peer() const override { return !opening_ || opening_->has_reached_peer(); }
    Error check_foreign(Bytes request) const override;
    bool try_make_fence(Work& read) override { return fences_.try_make(read); }
    bool wants_registration(WorkKind kind, std::size_t size) override;
    void post(WorkPtr work) override;
    void push() override;
    void read_now() override { poll(); }
    std::byte* room_to_send(std::size_t size) override;
    void send_at_once(std::size_t size) override;
    Loan lend(const Unsent& unsent) override;
    void end_oldest_loan() override { lender_->end_oldest_loan(); }
    std::size_t keep_extra_receives(std::size_t count) override;
    bool has_retired_receives() const override { return receives_->has_retired(); }
    bool has_work_on_device() const override { return sends_ && !sends_->is_drained(); }
    void disconnect() override;
    void stop_receiving() noexcept override;
    void note_framed_peer(bool has_device) override;
    void note_first_frame(const std::optional<Landmark>& landmark) override { fences_.note_first_frame(landmark); }
    void check_alive() override;
    std::size_t registered_bytes() const override;

private:
    /// The states before `open` are those of the handshake.
    enum class State : std::uint8_t { connecting, accepting, open, draining, ended };

    VerbsLink(Context& context, const LinkSettings& settings, LinkEvents& events);
    ~VerbsLink();

    const QueuePair& create_queues(std::shared_ptr<Device> device, const CmId& id, bool is_keyless) override;
    bool has_ended() const override { return state_ == State::ended; }
    void on_id_released() override { delete this; }
    void on_cm_event(const CmEvent& event) override;
    void on_id_lost(const Error& why) override { on_device_lost(why); }
    void advance_opening(const CmEvent& event);
    void establish(const CmEvent& event);
    void take_hint(const CmEvent& event);
    void probe_peer();

    bool take_sign_of_life();
    void nudge();
    void on_completion_event() override;
    void on_woken() override;
    void on_device_lost(const Error& why) override;
    void poll() override;
    void on_polling_stopped() override;
    bool poll_batch();
    void on_other_completion(const ibv_wc& completion);
    void on_send_completion(const ibv_wc& completion);
    void on_unusual_receive(const ibv_wc& completion);
    void on_failed_completion(const ibv_wc& completion);
    void on_post_failure(const Error& error);
    void fail_soon(const Error& error);
    Error with_diagnosis(const Error& error) const;
    void note_failure(const Error& error);
    void stop_soon();
    void end_if_done();
    void drain_and_end();
    void await_disconnect();
    void end(const Error& error) override;

    Loop& loop_;
    LinkEvents* events_;
    LinkFacts facts_;
    QueuePlan plan_;
    CountedLink counted_;
    std::unique_ptr<Opening> opening_; ///< Null once it is established.
    ForkDetector fork_detector_;
    bool is_framed_;
    bool is_for_move_;
    bool is_iwarp_ = false;
    Fences fences_;
    Nudger nudger_{loop_, [this] { nudge(); }};

    // The loans end first, and then the queue pair, which stops the device. The memory that it used follows.
    CmId id_;
    std::shared_ptr<Device> device_;
    std::optional<ChunkPool> pool_; ///< Its first receives, and one chunk for staging.
    std::optional<ReceiveQueue> receives_;
    std::optional<SendQueue> sends_;
    std::unique_ptr<Lender> lender_; ///< Made for the first large message.
    std::optional<QueuePair> queues_;

    Error failure_;
    const char* hint_ = nullptr; ///< What the kernel has warned of, if the peer has not been heard since.
    std::unique_ptr<Timer> disconnect_timer_;
    State state_ = State::connecting;
    int silent_checks_ = 0;         ///< The keep-alive checks since the peer was last heard.
    bool has_sign_of_life_ = false; ///< The peer has been heard since `take_sign_of_life`.
    bool is_abandoned_ = false;     ///< The owner has let go, and the opening still needs the id.
    bool is_stopping_ = false;      ///< It will end once its completions have been read.
    bool has_failed_send_ = false;
    bool was_refused_ = false; ///< The peer's device has refused a key.
    bool was_flushed_ = false;
    bool was_disconnected_ = false;
    bool peer_answers_from_loop_ = false; ///< The peer has no device, so a busy loop there delays its answers.
};

} // namespace uvrdma::detail::verbs
