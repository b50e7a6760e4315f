#pragma once

#include "transport/fabric.hpp"
#include "verbs/context.hpp"
#include "verbs/receive_queue.hpp"
#include "verbs/send_queue.hpp"

namespace uvrdma::detail::verbs {

/// A reliable connection on an RDMA device. Its set-up is in verbs_link_opening.cpp.
class VerbsLink final : public Link, private CmHandler, private DeviceUser, private Pollable {
public:
    static LinkPtr connect(Context& context, const Address& peer, const std::optional<Address>& source,
                           const LinkSettings& settings, LinkEvents& events);
    /// Takes `id` only if it succeeds.
    static LinkPtr accept(Context& context, CmId& id, const CmEvent& request, const LinkSettings& settings,
                          LinkEvents& events);

    rdma_cm_id* id() const { return id_.get(); }

    void destroy() noexcept override;
    const LinkFacts& facts() const override { return facts_; }
    Domain& domain() override { return device_->domain(); }
    void post(WorkPtr work) override { sends_->post(std::move(work)); }
    void push() override;
    std::byte* room_to_send(std::size_t size) override;
    void send_at_once(std::size_t size) override;
    std::size_t add_receives(std::size_t count) override;
    void disconnect() override;
    void meet_framed_peer(bool is_software) override { peer_answers_from_loop_ = is_software; }
    void check_alive(const std::optional<Landmark>& peers_landmark) override;
    std::size_t registered_bytes() const override;

private:
    enum class State : std::uint8_t { connecting, accepting, open, draining, ended };

    VerbsLink(Context& context, const LinkSettings& settings, LinkEvents& events);
    ~VerbsLink();

    // verbs_link_opening.cpp
    void on_cm_event(const CmEvent& event) override;
    void handle(const CmEvent& event);
    void create_queues(const CmId& id);
    rdma_conn_param handshake_parameters() const;
    void send_request();
    void on_request_sent(int error);
    void establish(Bytes private_data);

    // verbs_link.cpp
    void dispose();
    void on_completion_event() override;
    void on_alarm() override;
    void on_device_lost(const Error& why) override;
    void poll() override;
    void cool_down() override;
    bool poll_batch();
    void on_other_completion(const ibv_wc& completion);
    void note_queue_failure(int number, const char* call);
    void on_post_failure(const Error& error);
    void note_failure(const Error& error);
    void stop_soon();
    void finish_if_done();
    void finish();
    void end(const Error& error);

    std::optional<Context::Use> context_; ///< Empty once the owner has let go.
    Loop& loop_;
    LinkEvents& events_;
    LinkFacts facts_;
    ReceivePlan plan_;
    std::string private_data_;
    std::chrono::milliseconds timeout_;
    bool is_framed_;

    // The queue pair goes first, which stops the device; then the memory that it used.
    CmId id_;
    std::shared_ptr<Device> device_;
    std::optional<ReceiveQueue> receives_;
    std::optional<SendQueue> sends_;
    std::optional<QueuePair> queues_;

    std::vector<CmEvent> early_events_; ///< They came while the pool's thread was still in rdma_connect.
    Error failure_;
    State state_ = State::connecting;
    int silent_checks_ = 0;
    bool in_pool_ = false;
    bool awaits_iwarp_reply_ = false;
    bool is_stopping_ = false; ///< It will end once its completions have been read.
    bool has_failed_send_ = false;
    bool was_flushed_ = false;
    bool was_disconnected_ = false;
    bool peer_answers_from_loop_ = false;
};

} // namespace uvrdma::detail::verbs
