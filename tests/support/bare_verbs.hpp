#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace test {

/// One end of a connection on rdma-core alone, with nothing of uvrdma in it. A step that fails throws.
class BareEnd {
public:
    static constexpr std::size_t memory_size = std::size_t{1} << 20;
    static constexpr ibv_qp_cap usual_sizes{16, 16, 1, 1, 0};

    /// An event's depths, in the fields that the driver put them in.
    struct Depths {
        int responder_resources = 0;
        int initiator_depth = 0;
    };

    /// `while_waiting` is called over and over while a step waits, so that a peer in this thread can go on.
    explicit BareEnd(std::function<void()> while_waiting = {});
    BareEnd(const BareEnd&) = delete;
    BareEnd& operator=(const BareEnd&) = delete;
    ~BareEnd();

    /// Gives the port.
    std::uint16_t listen(const std::string& host);
    Depths take_request();
    void resolve(const std::string& host, std::uint16_t port, const std::string& source = {});
    /// False if the driver refuses. `sizes` become what it grants.
    bool try_create_queues(ibv_qp_cap& sizes);
    void create_queues(ibv_qp_cap sizes = usual_sizes);
    /// False if the depths are refused.
    bool try_request(Depths depths);
    void accept(Depths depths);
    Depths await(rdma_cm_event_type type);

    /// A signalled request on the start of `memory`. One-sided ones are aimed with `aim`.
    ibv_send_wr request(ibv_wr_opcode opcode, std::size_t size, std::size_t offset = 0);
    static void aim(ibv_send_wr& request, std::uint64_t address, std::uint32_t rkey);
    // These return what the driver does.
    int post(ibv_send_wr request) const;
    int post_receive();
    ibv_wc next_completion();

    rdma_cm_id* id = nullptr;
    std::vector<char> memory = std::vector<char>(memory_size);
    ibv_mr* mr = nullptr;

private:
    void wait_until(const std::function<bool()>& done);

    std::function<void()> while_waiting_;
    rdma_event_channel* channel_;
    rdma_cm_id* listener_ = nullptr;
    ibv_cq* completions_ = nullptr;
    ibv_sge piece_{};
    std::uint64_t last_request_ = 0;
};

/// Two ends that are connected to each other.
struct BarePair {
    struct Settings {
        std::string host;
        std::string source{};
        ibv_qp_cap sizes = BareEnd::usual_sizes;
        BareEnd::Depths clients_depths{4, 4};
    };

    explicit BarePair(const Settings& settings);

    /// A request of the client's, aimed at the server's memory.
    ibv_send_wr request(ibv_wr_opcode opcode, std::size_t size, std::size_t offset = 0);

    BareEnd server;
    BareEnd client;
    BareEnd::Depths in_request;
    BareEnd::Depths in_clients_established;
};

} // namespace test
