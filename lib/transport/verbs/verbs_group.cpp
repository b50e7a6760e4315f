#include "transport/verbs/verbs_group.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"
#include "transport/verbs/failures.hpp"

#include <array>
#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

/// Every receive begins with the packet's routing header.
constexpr std::size_t header_size = sizeof(ibv_grh);
// Where the IP header's fields lie in it.
constexpr std::size_t ipv4_header_offset = 20;
constexpr std::size_t ipv4_source_offset = 32;
constexpr std::size_t ipv4_destination_offset = 36;
constexpr std::size_t ipv6_source_offset = 8;

constexpr std::size_t max_sends_in_flight = 32;
constexpr int datagrams_per_batch = 32;
constexpr std::uint32_t multicast_queue_pair = 0xffffff;
constexpr int kernel_lacks_support = 524; // ENOTSUPP, which no header has
constexpr std::chrono::milliseconds rejoin_delay{500};
constexpr int max_rejoins = 60;

// To the network, a group is only an address. So each message names its port in its immediate data, under this tag.
constexpr std::uint32_t port_tag = 0x7576'0000; // "uv"
constexpr std::uint32_t port_tag_mask = 0xffff'0000;

/// The message of another program names no port, and so is for all of them.
bool is_for_port(const ibv_wc& completion, std::uint16_t port) {
    if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0) return true;
    const std::uint32_t immediate = ntohl(completion.imm_data);
    return (immediate & port_tag_mask) != port_tag || immediate == (port_tag | port);
}

ibv_gid gid_of(const Address& address) {
    ibv_gid gid{};
    std::memcpy(&gid, &reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_addr, sizeof gid);
    return gid;
}

std::uint8_t gid_index_of(const rdma_cm_id& id, const ibv_gid& own) {
    for (std::uint32_t index = 0; index <= UINT8_MAX; ++index) {
        ibv_gid_entry entry{};
        if (ibv_query_gid_ex(id.verbs, id.port_num, index, &entry, 0) != 0) continue;
        const bool is_own = std::memcmp(&entry.gid, &own, sizeof own) == 0;
        if (is_own && entry.gid_type == IBV_GID_TYPE_ROCE_V2) return static_cast<std::uint8_t>(index);
    }
    throw Error(std::errc::address_not_available, "the device has no RoCE v2 GID for the interface's address");
}

bool has_ipv4_checksum(Bytes header) {
    std::uint32_t sum = 0;
    for (std::size_t offset = ipv4_header_offset; offset < header_size; offset += 2) {
        sum += load<std::uint16_t>(&header[offset]);
    }
    return sum % 0xffff == 0;
}

/// RoCE v2 on IPv4 puts the IP header in the last 20 bytes, and leaves the first ones undefined.
bool is_ipv4(Bytes header) {
    constexpr std::byte ipv4_without_options{0x45};
    constexpr int ipv4_multicast_prefix = 0xe;
    const bool is_to_group = (load<std::uint8_t>(&header[ipv4_destination_offset]) >> 4) == ipv4_multicast_prefix;
    if (header[ipv4_header_offset] != ipv4_without_options || !is_to_group) return false;
    const bool may_be_ipv6 = (load<std::uint8_t>(header.data()) >> 4) == 6;
    return !may_be_ipv6 || has_ipv4_checksum(header);
}

std::string sender_of(Bytes header, std::uint32_t queue_pair) {
    std::array<char, INET6_ADDRSTRLEN> host{};
    std::string sender;
    if (is_ipv4(header)) {
        uv_inet_ntop(AF_INET, &header[ipv4_source_offset], host.data(), host.size());
        sender.append(host.data());
    } else {
        uv_inet_ntop(AF_INET6, &header[ipv6_source_offset], host.data(), host.size());
        sender.append("[").append(host.data()).append("]");
    }
    sender.append(":").append(std::to_string(queue_pair));
    return sender;
}

} // namespace

VerbsGroup::VerbsGroup(Context& context, const GroupSettings& settings, GroupEvents& events)
    : Pollable(context.loop()), context_(context), events_(events), group_(settings.group),
      hop_limit_(settings.options.hop_limit), is_send_only_(settings.options.send_only),
      rejoin_timer_(context.loop(), [this] { rejoin(); }),
      id_(context.channel(), static_cast<CmHandler*>(this), RDMA_PS_UDP) {
    try {
        open(settings);
    } catch (...) {
        release();
        throw;
    }
}

VerbsGroup::~VerbsGroup() {
    release();
}

void VerbsGroup::open(const GroupSettings& settings) {
    const GroupOptions& options = settings.options;
    id_.bind(settings.outgoing_interface.address);
    const ibv_context* context = id_.get()->verbs;
    if (!context) throw Error(std::errc::no_such_device, "no RDMA device serves a loopback address");
    device_ = context_.device_of(id_);
    if (device_->is_iwarp() || device_->limits().max_mcast_grp == 0) {
        throw Error(std::errc::no_such_device, "the RDMA device " + device_->name() + " has no multicast");
    }
    device_->add(*this);
    const std::optional<ibv_port_attr> port = query_port(*id_.get());
    if (!port) throw system_error(errno, "ibv_query_port");
    max_size_ = bytes_of(port->active_mtu);
    const std::size_t count = options.send_only ? 1 : options.receive_count;
    const QueuePlan plan{header_size + max_size_, count, count};
    queues_.emplace(*device_, device_->domain(), id_.get(), static_cast<DeviceUser&>(*this), plan, 1);
    pool_.emplace(ChunkPool::Origin{context_.loop(), device_->domain()}, small_chunk_size, Need::essential);
    if (!options.send_only) {
        receives_.emplace(*pool_, plan.receive_size, false);
        receives_->post_first(queues_->get(), count);
    }
    stager_.emplace(*pool_, &device_->staging());
    if (const int error = queues_->arm()) throw system_error(error, "ibv_req_notify_cq");

    if (ask_to_join()) return;
    if (errno != kernel_lacks_support || group_.family() != AF_INET6) throw system_error(errno, "rdma_join_multicast");
    join_without_cm(settings);
}

bool VerbsGroup::ask_to_join() {
    rdma_cm_join_mc_attr_ex request{
        RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
        is_send_only_ ? RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER : RDMA_MC_JOIN_FLAG_FULLMEMBER, group_.get()};
    has_asked_to_join_ = rdma_join_multicast_ex(id_.get(), &request, nullptr) == 0;
    return has_asked_to_join_;
}

// InfiniBand drops all memberships when its subnet manager changes, and the new one may take a while to answer.
void VerbsGroup::rejoin() {
    *rejoins_left_ -= 1;
    if (*rejoins_left_ < 0) {
        events_.on_end({std::errc::network_reset, "the network dropped the multicast membership, and did not "
                                                  "grant it again: check that a subnet manager runs"});
        return;
    }
    context_.channel()->follow_process();
    if (has_asked_to_join_) {
        has_asked_to_join_ = false;
        rdma_leave_multicast(id_.get(), group_.get());
    }
    // The address handle is replaced on joining, so no send may still use it.
    if (!in_flight_.empty() || !ask_to_join()) rejoin_timer_.start(rejoin_delay);
}

// Linux's connection manager has no IPv6 groups on RoCE v2. There the group's address is its GID, and any socket
// can announce the membership to the network.
void VerbsGroup::join_without_cm(const GroupSettings& settings) {
    ibv_ah_attr route{};
    route.grh.dgid = gid_of(group_);
    route.grh.sgid_index = gid_index_of(*id_.get(), gid_of(settings.outgoing_interface.address));
    route.is_global = 1;
    route.port_num = id_.get()->port_num;
    if (!settings.options.send_only) {
        membership_socket_.emplace(context_.loop());
        membership_socket_->join(group_, settings.outgoing_interface);
        if (const int error = ibv_attach_mcast(queues_->get(), &route.grh.dgid, 0)) {
            throw system_error(error, "ibv_attach_mcast");
        }
        attached_gid_ = route.grh.dgid;
    }
    finish_joining({nullptr, 0, route, multicast_queue_pair, RDMA_UDP_QKEY});
}

void VerbsGroup::finish_joining(rdma_ud_param group) {
    group.ah_attr.grh.hop_limit = hop_limit_;
    address_handle_.reset(ibv_create_ah(device_->domain().get(), &group.ah_attr));
    if (!address_handle_) throw system_error(errno, "ibv_create_ah");
    group_queue_pair_ = group.qp_num;
    group_key_ = group.qkey;
    rejoins_left_.reset();
    events_.on_joined();
}

void VerbsGroup::release() {
    context_.loop().stop_polling(*this);
    if (!device_) return;
    device_->remove(*this);
    if (has_asked_to_join_) rdma_leave_multicast(id_.get(), group_.get());
    if (attached_gid_) ibv_detach_mcast(queues_->get(), &*attached_gid_, 0);
    queues_.reset();
    receives_.reset();
    in_flight_.clear();
    stager_.reset();
    pool_.reset();
    address_handle_.reset();
    id_.reset();
    device_->trim_staging();
}

void VerbsGroup::on_cm_event(const CmEvent& event) {
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        device_->end_as_lost();
        return;
    }
    if (event.type == RDMA_CM_EVENT_MULTICAST_ERROR && rejoins_left_) {
        rejoin_timer_.start(rejoin_delay);
        return;
    }
    if (event.type == RDMA_CM_EVENT_MULTICAST_ERROR && event.status == -ENETRESET) {
        rejoins_left_ = max_rejoins;
        rejoin();
        return;
    }
    const Error failure = failure_of([&] {
        if (event.type != RDMA_CM_EVENT_MULTICAST_JOIN) throw describe_failure(event);
        finish_joining(event.datagram);
    });
    if (failure) events_.on_end(failure);
}

bool VerbsGroup::try_send(Bytes message) {
    if (fork_detector_.has_forked()) throw forked_error();
    if (rejoins_left_) return false;
    if (in_flight_.size() >= std::min<std::size_t>(max_sends_in_flight, queues_->capacity().max_send_wr)) return false;
    Chunk taken = stager_->take(message.size());
    if (!taken) return false;
    if (const Error failure = failure_of([&] { in_flight_.push_back(std::move(taken)); })) {
        stager_->give_back(taken);
        throw Error(failure);
    }
    Chunk& chunk = in_flight_.back();
    copy_bytes(chunk.data(), message);
    ibv_sge piece{chunk.address(), static_cast<std::uint32_t>(message.size()), chunk.lkey()};
    ibv_send_wr request{};
    request.sg_list = &piece;
    request.num_sge = message.empty() ? 0 : 1;
    request.opcode = IBV_WR_SEND_WITH_IMM;
    request.imm_data = htonl(port_tag | group_.port());
    request.send_flags = IBV_SEND_SIGNALED;
    request.wr.ud = {address_handle_.get(), group_queue_pair_, group_key_};
    ibv_send_wr* failed = nullptr;
    if (const int error = ibv_post_send(queues_->get(), &request, &failed)) {
        stager_->give_back(chunk);
        in_flight_.pop_back();
        throw describe_failed_post(error, "ibv_post_send");
    }
    return true;
}

void VerbsGroup::on_completion_event() {
    queues_->on_event();
    context_.loop().poll_again(*this);
    poll();
}

void VerbsGroup::on_woken() {
    if (const auto event = failure()) events_.on_end(or_no_memory([&] { return describe_failure(*event); }));
}

void VerbsGroup::poll() try {
    if (fork_detector_.has_forked()) {
        events_.on_end(forked_error());
        return;
    }
    std::array<ibv_wc, datagrams_per_batch> batch;
    const int count = ibv_poll_cq(queues_->completions(), datagrams_per_batch, batch.data());
    if (count < 0) {
        events_.on_end({std::errc::io_error, "the completion queue failed"});
        return;
    }
    if (count == 0) return;
    for (const ibv_wc& completion : std::span(batch).first(static_cast<std::size_t>(count))) on_completion(completion);
    if (receives_) {
        const int error = receives_->repost(queues_->get());
        if (error != 0) events_.on_end(system_error(error, "ibv_post_recv"));
    }
    context_.loop().poll_again(*this);
} catch (const std::bad_alloc&) {
    events_.on_end(no_memory());
}

void VerbsGroup::on_polling_stopped() {
    if (const int error = queues_->arm()) {
        events_.on_end(system_error(error, "ibv_req_notify_cq"));
        return;
    }
    poll(); // what came before the arming raises no event
}

void VerbsGroup::on_completion(ibv_wc completion) {
    if (completion.status != IBV_WC_SUCCESS) {
        events_.on_end(describe_failure(completion.status));
        return;
    }
    // Before rdma-core 44, irdma takes every message with immediate data for a write, which no datagram is.
    if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) completion.opcode = IBV_WC_RECV;
    if (!expects(completion)) {
        events_.on_end(describe_stray_completion(completion));
    } else if (ReceiveQueue::is_receive(completion.wr_id)) {
        const Bytes packet = receives_->take(completion);
        if (!is_for_port(completion, group_.port())) return;
        events_.on_datagram(packet.subspan(header_size), sender_of(packet, completion.src_qp));
    } else {
        stager_->give_back(in_flight_.front());
        in_flight_.pop_front();
        events_.on_progress();
    }
}

bool VerbsGroup::expects(const ibv_wc& completion) const {
    if (!ReceiveQueue::is_receive(completion.wr_id)) return completion.opcode == IBV_WC_SEND && !in_flight_.empty();
    return receives_ && receives_->has_message(completion) && completion.byte_len >= header_size;
}

} // namespace uvrdma::detail::verbs
