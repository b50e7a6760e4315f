#include "support/bare_verbs.hpp"

#include <arpa/inet.h>
#include <fcntl.h>

#include <chrono>
#include <system_error>
#include <thread>

namespace test {
namespace {

using namespace std::chrono_literals;

constexpr int resolve_timeout_ms = 5000;
constexpr std::uint8_t ack_timeout_of_33_ms = 13;

void require(bool holds, const char* step) {
    if (!holds) throw std::system_error(errno, std::generic_category(), step);
}

struct Name {
    Name(const std::string& host, std::uint16_t port) : address{AF_INET, htons(port), {inet_addr(host.c_str())}, {}} {}
    sockaddr* get() { return reinterpret_cast<sockaddr*>(&address); }
    sockaddr_in address;
};

rdma_conn_param parameters_for(BareEnd::Depths depths) {
    rdma_conn_param parameters{};
    parameters.responder_resources = static_cast<std::uint8_t>(depths.responder_resources);
    parameters.initiator_depth = static_cast<std::uint8_t>(depths.initiator_depth);
    parameters.retry_count = parameters.rnr_retry_count = 7;
    return parameters;
}

} // namespace

BareEnd::BareEnd(std::function<void()> while_waiting)
    : while_waiting_(std::move(while_waiting)), channel_(rdma_create_event_channel()) {
    require(channel_, "rdma_create_event_channel");
    fcntl(channel_->fd, F_SETFL, O_NONBLOCK);
}

BareEnd::~BareEnd() {
    if (id && id->qp) {
        rdma_disconnect(id);
        rdma_destroy_qp(id);
    }
    if (mr) ibv_dereg_mr(mr);
    if (completions_) ibv_destroy_cq(completions_);
    if (id) rdma_destroy_id(id);
    if (listener_) rdma_destroy_id(listener_);
    rdma_destroy_event_channel(channel_);
}

void BareEnd::wait_until(const std::function<bool()>& done) {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!done()) {
        require(std::chrono::steady_clock::now() < deadline, "what the bare end waits for did not happen");
        if (while_waiting_) {
            while_waiting_();
        } else {
            std::this_thread::sleep_for(200us);
        }
    }
}

std::uint16_t BareEnd::listen(const std::string& host) {
    require(rdma_create_id(channel_, &listener_, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
    require(rdma_bind_addr(listener_, Name(host, 0).get()) == 0, "rdma_bind_addr");
    require(rdma_listen(listener_, 8) == 0, "rdma_listen");
    return ntohs(rdma_get_src_port(listener_));
}

BareEnd::Depths BareEnd::await(rdma_cm_event_type type) {
    rdma_cm_event* event = nullptr;
    wait_until([&] { return rdma_get_cm_event(channel_, &event) == 0; });
    const rdma_cm_event copy = *event;
    rdma_ack_cm_event(event);
    require(copy.event == type, rdma_event_str(copy.event));
    id = copy.id;
    return {copy.param.conn.responder_resources, copy.param.conn.initiator_depth};
}

BareEnd::Depths BareEnd::take_request() {
    return await(RDMA_CM_EVENT_CONNECT_REQUEST);
}

void BareEnd::resolve(const std::string& host, std::uint16_t port, const std::string& source) {
    require(rdma_create_id(channel_, &id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
    std::uint8_t timeout = ack_timeout_of_33_ms;
    if (!source.empty()) {
        require(rdma_bind_addr(id, Name(source, 0).get()) == 0, "rdma_bind_addr");
        rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
                        sizeof timeout); // a cable may lose packets
    }
    require(rdma_resolve_addr(id, nullptr, Name(host, port).get(), resolve_timeout_ms) == 0, "rdma_resolve_addr");
    await(RDMA_CM_EVENT_ADDR_RESOLVED);
    require(rdma_resolve_route(id, resolve_timeout_ms) == 0, "rdma_resolve_route");
    await(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

bool BareEnd::try_create_queues(ibv_qp_cap& sizes) {
    const int errno_before = errno;
    constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    if (!mr) mr = ibv_reg_mr(id->pd, memory.data(), memory.size(), access);
    if (!completions_) completions_ = ibv_create_cq(id->verbs, 256, nullptr, nullptr, 0);
    require(mr && completions_, "making the memory and the completion queue");
    ibv_qp_init_attr attributes{nullptr, completions_, completions_, nullptr, sizes, IBV_QPT_RC, 0};
    errno = errno_before;
    if (rdma_create_qp(id, id->pd, &attributes) != 0) return false;
    sizes = attributes.cap;
    return true;
}

void BareEnd::create_queues(ibv_qp_cap sizes) {
    require(try_create_queues(sizes), "rdma_create_qp");
}

bool BareEnd::try_request(Depths depths) {
    rdma_conn_param parameters = parameters_for(depths);
    return rdma_connect(id, &parameters) == 0;
}

void BareEnd::accept(Depths depths) {
    rdma_conn_param parameters = parameters_for(depths);
    require(rdma_accept(id, &parameters) == 0, "rdma_accept");
}

ibv_send_wr BareEnd::request(ibv_wr_opcode opcode, std::size_t size, std::size_t offset) {
    piece_ = {reinterpret_cast<std::uintptr_t>(&memory[offset]), static_cast<std::uint32_t>(size), mr->lkey};
    ibv_send_wr made{};
    made.wr_id = ++last_request_;
    made.sg_list = &piece_;
    made.num_sge = 1;
    made.opcode = opcode;
    made.send_flags = IBV_SEND_SIGNALED;
    return made;
}

void BareEnd::aim(ibv_send_wr& request, std::uint64_t address, std::uint32_t rkey) {
    if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.wr.atomic = {address, 1, 0, rkey};
    } else {
        request.wr.rdma = {address, rkey};
    }
}

int BareEnd::post(ibv_send_wr request) const {
    ibv_send_wr* failed = nullptr;
    return ibv_post_send(id->qp, &request, &failed);
}

int BareEnd::post_receive() {
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(memory.data()), 4096, mr->lkey};
    ibv_recv_wr receive{0, nullptr, &piece, 1};
    ibv_recv_wr* failed = nullptr;
    return ibv_post_recv(id->qp, &receive, &failed);
}

ibv_wc BareEnd::next_completion() {
    ibv_wc completion{};
    wait_until([&] { return ibv_poll_cq(completions_, 1, &completion) == 1; });
    return completion;
}

BarePair::BarePair(const Settings& settings) {
    client.resolve(settings.host, server.listen(settings.host), settings.source);
    client.create_queues(settings.sizes);
    require(client.try_request(settings.clients_depths), "rdma_connect");
    in_request = server.take_request();
    server.create_queues(settings.sizes);
    require(server.post_receive() == 0, "ibv_post_recv");
    server.accept({settings.clients_depths.initiator_depth, settings.clients_depths.responder_resources});
    in_clients_established = client.await(RDMA_CM_EVENT_ESTABLISHED);
    server.await(RDMA_CM_EVENT_ESTABLISHED);
}

ibv_send_wr BarePair::request(ibv_wr_opcode opcode, std::size_t size, std::size_t offset) {
    ibv_send_wr made = client.request(opcode, size, offset);
    BareEnd::aim(made, reinterpret_cast<std::uintptr_t>(&server.memory[offset]), server.mr->rkey);
    return made;
}

} // namespace test
