#pragma once

#include "net/udp.hpp"
#include "transport/group_link.hpp"
#include "transport/verbs/context.hpp"
#include "transport/verbs/queue_pair.hpp"
#include "transport/verbs/receive_queue.hpp"

#include <deque>

namespace uvrdma::detail::verbs {

/// A multicast group on an unreliable-datagram queue pair.
class VerbsGroup final : public GroupLink, private CmHandler, private DeviceUser, private Pollable {
public:
    /// Throws an Error.
    VerbsGroup(Context& context, const GroupSettings& settings, GroupEvents& events);
    ~VerbsGroup() override;

    std::size_t max_size() const override { return max_size_; }
    bool try_send(Bytes message) override;
    bool is_drained() const override { return in_flight_.empty(); }

private:
    struct DestroyAddressHandle {
        void operator()(ibv_ah* handle) const { ibv_destroy_ah(handle); }
    };

    void open(const GroupSettings& settings);
    bool ask_to_join();
    void rejoin();
    void join_without_cm(const GroupSettings& settings);
    void finish_joining(rdma_ud_param group);
    void release();
    void on_cm_event(const CmEvent& event) override;
    void on_id_lost(const Error& why) override { events_.on_end(why); }
    void on_completion_event() override;
    void on_woken() override;
    void on_device_lost(const Error& why) override { events_.on_end(why); }
    void poll() override;
    void on_polling_stopped() override;
    void on_completion(ibv_wc completion);
    bool expects(const ibv_wc& completion) const;

    Context& context_;
    GroupEvents& events_;
    Address group_;
    std::uint8_t hop_limit_;
    bool is_send_only_;
    ForkDetector fork_detector_;
    Timer rejoin_timer_;
    std::optional<int> rejoins_left_; ///< Set while the membership is being renewed.
    std::size_t max_size_ = 0;
    std::uint32_t group_queue_pair_ = 0;
    std::uint32_t group_key_ = 0;
    bool has_asked_to_join_ = false;
    std::optional<ibv_gid> attached_gid_;

    // The queue pair is destroyed first, which stops the device. The memory that it used follows.
    CmId id_;
    std::shared_ptr<Device> device_;
    std::optional<UdpSocket> membership_socket_;
    std::unique_ptr<ibv_ah, DestroyAddressHandle> address_handle_;
    std::optional<ChunkPool> pool_; ///< Its receives, and one chunk for staging.
    std::optional<Stager> stager_;
    std::deque<Chunk> in_flight_;
    std::optional<ReceiveQueue> receives_;
    std::optional<QueuePair> queues_;
};

} // namespace uvrdma::detail::verbs
