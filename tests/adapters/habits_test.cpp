// Shows on bare verbs that the shim imposes each habit of the profile that TEST_ADAPTER names.

#include "devices/lab.hpp"
#include "support/bare_verbs.hpp"
#include "support/process.hpp"

#include <map>

using namespace test;

namespace {

/// Written out apart from the shim's own table, so that a slip in either shows.
struct Expected {
    bool is_iwarp;
    std::uint32_t most_inline;
    int grant_of_128; ///< Negative for a refusal.
    int refusal_errno;
    int send_pieces; ///< 0 where the driver's limit is not known.
    int incoming_reads;
    int outgoing_reads;
    bool has_atomics;
    // For a client that asks for 3 reads in and 5 out: its query, and its events as responder_resources,
    // initiator_depth.
    int query;
    std::pair<int, int> request;
    std::pair<int, int> established;
    int post_after_close;
    bool locks_rings;
};

constexpr int untouched_errno = EDOM;

const Expected& expected() {
    static const std::map<std::string, Expected> by_name{
        {"mlx5", {false, 316, 188, EINVAL, 0, 128, 128, true, 8, {5, 3}, {3, 5}, 0, true}},
        {"bnxt_re", {false, 96, -1, untouched_errno, 0, 126, 126, false, 5, {5, 3}, {3, 5}, 0, true}},
        {"irdma-roce", {false, 101, -1, EINVAL, 13, 127, 255, false, 5, {5, 3}, {3, 5}, 0, true}},
        {"irdma-iwarp", {true, 48, -1, EINVAL, 3, 127, 255, false, 0, {0, 127}, {5, 3}, 0, true}},
        {"cxgb4", {true, 280, 280, EINVAL, 17, 32, 32, false, 0, {5, 3}, {3, 5}, -EINVAL, false}},
        {"erdma", {true, 96, -1, EINVAL, 6, 128, 128, false, 3, {128, 128}, {0, 0}, -EIO, true}},
        {"hns", {false, 32, 32, 0, 64, 128, 128, true, 5, {5, 3}, {3, 5}, 0, true}},
        {"hfi1", {false, 0, 0, 0, 96, 16, 255, true, 5, {5, 3}, {3, 5}, 0, false}},
        {"mana", {false, 256, 128, 0, 0, 128, 128, false, 5, {5, 3}, {3, 5}, 0, true}},
    };
    const char* name = std::getenv("TEST_ADAPTER");
    REQUIRE(name);
    return by_name.at(name);
}

bool is_profile(std::string_view name) {
    const char* chosen = std::getenv("TEST_ADAPTER");
    return chosen && chosen == name;
}

const std::string& host() {
    return expected().is_iwarp ? iwarp.host : roce.host;
}

/// An end that has found its device, and has no queues yet.
struct Resolved : BareEnd {
    Resolved() { resolve(host(), 1); }

    /// The inline size that is granted, or -1.
    int grant_of(std::uint32_t inline_size) {
        ibv_qp_cap sizes = usual_sizes;
        sizes.max_inline_data = inline_size;
        errno = untouched_errno;
        if (!try_create_queues(sizes)) return -1;
        rdma_destroy_qp(id);
        return static_cast<int>(sizes.max_inline_data);
    }

    ibv_device_attr limits() const {
        ibv_device_attr found{};
        REQUIRE(ibv_query_device(id->verbs, &found) == 0);
        return found;
    }
};

} // namespace

TEST_CASE_FIXTURE(Resolved, "habit: the inline size is granted, cut or refused") {
    const auto most = static_cast<int>(expected().most_inline);
    CHECK(grant_of(128) == expected().grant_of_128);
    CHECK(grant_of(expected().most_inline) == most);
    const int past_the_limit = grant_of(expected().most_inline + 1);
    const int error = errno;
    const int granted = is_profile("mana") ? most + 1 : most;
    CHECK(past_the_limit == (expected().refusal_errno == 0 ? granted : -1));
    if (past_the_limit < 0) CHECK(error == expected().refusal_errno);
}

TEST_CASE("habit: inline data goes up to the grant, and no further") {
    BarePair pair({.host = host(), .sizes = {16, 16, 1, 1, expected().most_inline}});
    const std::string data = pattern(expected().most_inline + 1);
    data.copy(pair.client.memory.data(), data.size());
    const auto post_inline = [&](std::size_t size) {
        ibv_send_wr request = pair.request(IBV_WR_SEND, size);
        request.send_flags |= IBV_SEND_INLINE;
        request.sg_list->lkey = 0;
        return pair.client.post(request);
    };
    if (is_profile("mana")) {
        REQUIRE(post_inline(8) == 0);
        CHECK(pair.client.next_completion().status != IBV_WC_SUCCESS);
        return;
    }
    CHECK(post_inline(data.size()) == EINVAL);
    REQUIRE(post_inline(data.size() - 1) == 0);
    CHECK(pair.server.next_completion().byte_len == data.size() - 1);
    CHECK(data.starts_with(std::string_view(pair.server.memory.data(), data.size() - 1)));
}

TEST_CASE_FIXTURE(Resolved, "habit: scatter entries are limited") {
    if (expected().send_pieces != 0) {
        CHECK(limits().max_sge == expected().send_pieces);
        ibv_qp_cap too_many{16, 16, static_cast<std::uint32_t>(expected().send_pieces) + 1, 1, 0};
        CHECK_FALSE(try_create_queues(too_many));
    }
    BarePair pair({.host = host(), .sizes = {16, 16, 2, 1, 0}});
    const auto post_in_pieces = [&](ibv_wr_opcode opcode, int count) {
        ibv_send_wr request = pair.request(opcode, 8);
        std::vector<ibv_sge> pieces(static_cast<std::size_t>(count), *request.sg_list);
        request.sg_list = pieces.data();
        request.num_sge = count;
        return pair.client.post(request);
    };
    CHECK(post_in_pieces(IBV_WR_RDMA_WRITE, 2) == 0);
    CHECK(post_in_pieces(IBV_WR_RDMA_WRITE, 3) == EINVAL);
    CHECK(post_in_pieces(IBV_WR_RDMA_READ, 2) == (expected().is_iwarp ? EINVAL : 0));
}

TEST_CASE_FIXTURE(Resolved, "habit: a device without atomics says so, grants no access for them, and posts none") {
    CHECK((limits().atomic_cap != IBV_ATOMIC_NONE) == expected().has_atomics);
    ibv_mr* open_to_atomics = ibv_reg_mr(id->pd, memory.data(), 8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
    CHECK((open_to_atomics != nullptr) == expected().has_atomics);
    if (open_to_atomics) ibv_dereg_mr(open_to_atomics);
    BarePair pair({.host = host()});
    CHECK(pair.client.post(pair.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8)) == (expected().has_atomics ? 0 : EINVAL));
}

TEST_CASE_FIXTURE(Resolved, "habit: read depths are limited") {
    CHECK(limits().max_qp_rd_atom == expected().incoming_reads);
    CHECK(limits().max_qp_init_rd_atom == expected().outgoing_reads);
    create_queues();
    CHECK_FALSE(try_request({expected().incoming_reads + 1, 1}));
    CHECK(errno == EINVAL);
}

TEST_CASE("habit: the query and the events give the read depths in the driver's own way") {
    const BarePair pair({.host = host(), .clients_depths = {3, 5}});
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    REQUIRE(ibv_query_qp(pair.client.id->qp, &attributes, IBV_QP_MAX_QP_RD_ATOMIC, &creation) == 0);
    CHECK(attributes.max_rd_atomic == expected().query);
    CHECK(pair.in_request.responder_resources == expected().request.first);
    CHECK(pair.in_request.initiator_depth == expected().request.second);
    CHECK(pair.in_clients_established.responder_resources == expected().established.first);
    CHECK(pair.in_clients_established.initiator_depth == expected().established.second);
}

TEST_CASE("habit: peers name memory by the address that it was registered under, and so do local requests or not") {
    constexpr std::uint64_t shift = 0x1234'5678'0000'0000;
    const bool wants_real_local_addresses = is_profile("hfi1");
    const auto can_copy = [&](std::uint64_t local_shift, std::uint64_t remote_shift) {
        BarePair pair({.host = host()});
        std::string memory = "from....";
        const auto real = reinterpret_cast<std::uintptr_t>(memory.data());
        constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        ibv_mr* source = ibv_reg_mr_iova2(pair.server.id->pd, memory.data(), memory.size(), real + shift, access);
        ibv_mr* target = ibv_reg_mr_iova2(pair.client.id->pd, memory.data(), memory.size(), real + shift, access);
        REQUIRE((source && target));
        ibv_send_wr read = pair.client.request(IBV_WR_RDMA_READ, 4);
        *read.sg_list = {real + local_shift + 4, 4, target->lkey};
        BareEnd::aim(read, real + remote_shift, source->rkey);
        REQUIRE(pair.client.post(read) == 0);
        pair.client.next_completion();
        ibv_dereg_mr(source);
        ibv_dereg_mr(target);
        return memory == "fromfrom";
    };
    CHECK(can_copy(0, shift) == wants_real_local_addresses);
    CHECK(can_copy(shift, shift) == !wants_real_local_addresses);
    CHECK_FALSE(can_copy(wants_real_local_addresses ? 0 : shift, 0));
}

TEST_CASE("habit: a post after the peer's close is accepted or refused") {
    BarePair pair({.host = host()});
    REQUIRE(rdma_disconnect(pair.server.id) == 0);
    pair.client.await(RDMA_CM_EVENT_DISCONNECTED);
    rdma_disconnect(pair.client.id);
    CHECK(pair.client.post(pair.request(IBV_WR_SEND, 8)) == expected().post_after_close);
    CHECK(pair.client.post_receive() == expected().post_after_close);
}

TEST_CASE("habit: the queues hold no more than was granted, and an unsignalled send keeps its slot") {
    BarePair pair({.host = host(), .sizes = {4, 4, 1, 1, 0}});
    for (int count = 0; count < 4; ++count) {
        ibv_send_wr request = pair.request(IBV_WR_RDMA_WRITE, 8);
        request.send_flags = 0;
        CHECK(pair.client.post(request) == 0);
        CHECK(pair.client.post_receive() == 0);
    }
    uv_sleep(50); // the device underneath has long been done with them
    CHECK(pair.client.post(pair.request(IBV_WR_RDMA_WRITE, 8)) == ENOMEM);
    CHECK(pair.client.post_receive() == ENOMEM);
}

TEST_CASE_FIXTURE(Resolved, "habit: the rings are locked or not, and their size follows from what is asked for") {
    /// Null for a refusal.
    const auto locked_kib = [&](ibv_qp_cap sizes, std::uint64_t operations) -> std::optional<std::size_t> {
        const std::size_t before = status_of("VmPin");
        ibv_qp_init_attr_ex shape{};
        const auto completions = static_cast<int>(sizes.max_send_wr + sizes.max_recv_wr);
        shape.send_cq = shape.recv_cq = ibv_create_cq(id->verbs, completions, nullptr, nullptr, 0);
        shape.cap = sizes;
        shape.qp_type = IBV_QPT_RC;
        if (operations != 0) shape.comp_mask = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        shape.send_ops_flags = operations;
        const bool is_created = rdma_create_qp_ex(id, &shape) == 0;
        const std::size_t locked = status_of("VmPin") - before;
        if (is_created) rdma_destroy_qp(id);
        ibv_destroy_cq(shape.send_cq);
        return is_created ? std::optional(locked) : std::nullopt;
    };
    constexpr std::uint64_t without_windows = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    CHECK(locked_kib({127, 66, 1, 1, 0}, 0) == (expected().locks_rings ? 52 : 0));
    CHECK(locked_kib({15, 31, 1, 1, 0}, without_windows).has_value() == (is_profile("mlx5") || is_profile("hns")));
    if (!is_profile("mlx5")) return;
    CHECK(locked_kib({127, 66, 2, 1, 128}, 0) == 84);
    CHECK(locked_kib({127, 66, 2, 1, 128}, without_windows) == 52);
    CHECK(locked_kib({63, 64, 2, 1, 128}, without_windows) == 28);
    CHECK(locked_kib({42, 16, 2, 1, 128}, without_windows) == 16);
    CHECK(locked_kib({15, 31, 2, 1, 76}, without_windows) == 8);
}

TEST_CASE("habit: an inline write with no key works before a send of 16 bytes, or not") {
    if (expected().most_inline == 0) return;
    BarePair pair({.host = host(), .sizes = {16, 16, 1, 1, 16}});
    ibv_send_wr send = pair.request(IBV_WR_SEND, 16);
    ibv_sge sends_piece = *send.sg_list;
    send.sg_list = &sends_piece;
    ibv_send_wr write = pair.request(IBV_WR_RDMA_WRITE, 8);
    write.send_flags |= IBV_SEND_INLINE;
    write.sg_list->lkey = 0;
    write.next = &send;
    pair.client.post(write);
    const bool has_worked = pair.client.next_completion().status == IBV_WC_SUCCESS;
    CHECK(has_worked == !(is_profile("cxgb4") || is_profile("mana")));
}

TEST_CASE("habit: a read's completion has its length, or keeps the one that was there") {
    BarePair pair({.host = host()});
    REQUIRE(pair.client.post(pair.request(IBV_WR_RDMA_READ, 8)) == 0);
    CHECK(pair.client.next_completion().byte_len == (is_profile("mana") ? 0 : 8));
}

TEST_CASE("habit: a write with immediate data is reported as a write, or as a message") {
    if (expected().is_iwarp) return;
    BarePair pair({.host = host()});
    REQUIRE(pair.client.post(pair.request(IBV_WR_RDMA_WRITE_WITH_IMM, 8)) == 0);
    CHECK(pair.server.next_completion().opcode == (is_profile("irdma-roce") ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM));
}
