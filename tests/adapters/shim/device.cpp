// The shim's side of libibverbs: what a device says of itself, and what it lets a program register.

#include "adapters/shim/parts.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <iostream>
#include <map>
#include <mutex>

namespace shim {
namespace {

std::mutex sizes_mutex;
std::map<const ibv_cq*, std::size_t> asked_sizes;

const Profile* find_chosen_profile() {
    const char* name = std::getenv("TEST_ADAPTER");
    if (!name) return nullptr;
    const auto* found = std::ranges::find(profiles, name, &Profile::name);
    if (found != profiles.end()) return found;
    std::cerr << "TEST_ADAPTER: there is no profile " << name << '\n';
    std::abort();
}

void impose(int& limit, int profiles_limit) {
    if (profiles_limit != 0) limit = profiles_limit;
}

bool refuses_access(const ibv_pd* pd, unsigned access) {
    const Profile* profile = profile_of(pd->context);
    if (!profile) return false;
    unsigned refused = 0;
    if (!profile->has_atomics) refused |= IBV_ACCESS_REMOTE_ATOMIC;
    if (profile->refuses_optional_access) refused |= IBV_ACCESS_OPTIONAL_RANGE;
    if ((access & refused) == 0) return false;
    errno = EINVAL;
    return true;
}

int real_query(ibv_qp* qp, ibv_qp_attr* attributes, int mask, ibv_qp_init_attr* creation) {
    static auto* const query = real(ibv_query_qp, "ibv_query_qp", "IBVERBS_1.1");
    return query(qp, attributes, mask, creation);
}

} // namespace

Faults& faults() {
    static Faults staged;
    return staged;
}

const Profile* profile_of(const ibv_context* context) {
    static const Profile* const chosen = find_chosen_profile();
    if (!chosen || !context) return nullptr;
    return chosen->is_iwarp == (context->device->transport_type == IBV_TRANSPORT_IWARP) ? chosen : nullptr;
}

std::size_t asked_size_of(const ibv_cq* cq) {
    const std::lock_guard lock(sizes_mutex);
    return asked_sizes[cq];
}

ibv_qp_state real_state_of(ibv_qp* qp) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    return real_query(qp, &attributes, IBV_QP_STATE, &creation) == 0 ? attributes.qp_state : IBV_QPS_UNKNOWN;
}

} // namespace shim

using namespace shim;

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
    static auto* const query = real(ibv_query_device, "ibv_query_device", "IBVERBS_1.1");
    const int error = query(context, device_attr);
    const Profile* profile = profile_of(context);
    if (error != 0 || !profile) return error;
    device_attr->vendor_id = profile->vendor_id; // it no longer passes for rxe or siw
    impose(device_attr->max_sge, profile->max_send_pieces);
    impose(device_attr->max_sge_rd, profile->max_read_pieces);
    // librdmacm asks here too, and refuses a handshake that wants more.
    impose(device_attr->max_qp_rd_atom, profile->max_incoming_reads);
    impose(device_attr->max_qp_init_rd_atom, profile->max_outgoing_reads);
    if (!profile->has_atomics) device_attr->atomic_cap = IBV_ATOMIC_NONE;
    return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
    const int error = real_query(qp, attr, attr_mask, init_attr);
    const Profile* profile = profile_of(qp->context);
    if (error != 0 || !profile) return error;
    Depths depths = settled_depths(qp).value_or(Depths());
    switch (profile->query) {
    case DepthQuery::right: break;
    case DepthQuery::zero: depths = {}; break;
    case DepthQuery::incoming: std::swap(depths.incoming, depths.outgoing); break;
    case DepthQuery::power_of_two: depths = {std::bit_ceil(depths.incoming), std::bit_ceil(depths.outgoing)}; break;
    }
    attr->max_rd_atomic = depths.outgoing;
    attr->max_dest_rd_atomic = depths.incoming;
    return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel, int comp_vector) {
    static auto* const create = real(ibv_create_cq, "ibv_create_cq", "IBVERBS_1.1");
    if (faults().on_create_cq) faults().on_create_cq(comp_vector);
    ibv_cq* cq = create(context, cqe, cq_context, channel, comp_vector);
    if (!cq) return nullptr;
    const std::lock_guard lock(sizes_mutex);
    asked_sizes[cq] = static_cast<std::size_t>(cqe);
    return cq;
}

// The macro of this name calls the first for constant access flags, and the second for any others.
#undef ibv_reg_mr

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
    return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<std::uintptr_t>(addr), static_cast<unsigned>(access));
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
    static auto* const register_memory = real(ibv_reg_mr_iova2, "ibv_reg_mr_iova2", "IBVERBS_1.8");
    ibv_mr* mr = refuses_access(pd, access) ? nullptr : register_memory(pd, addr, length, iova, access);
    if (!mr) return nullptr;
    note_registration(*mr, iova);
    if (faults().on_registration) faults().on_registration(*mr, access);
    return mr;
}

int ibv_fork_init() {
    static auto* const initialize = real(ibv_fork_init, "ibv_fork_init", "IBVERBS_1.1");
    return faults().ignores_fork_init ? 0 : initialize();
}
