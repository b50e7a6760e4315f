#pragma once

// What the files of the shim share.

#include "adapters/shim/profiles.hpp"
#include "adapters/shim/rings.hpp"
#include "adapters/shim/shim.hpp"

#include <dlfcn.h>

namespace shim {

/// Null for a device that keeps its own habits.
const Profile* profile_of(const ibv_context* context);

/// rdma-core's own function. Several also have an older version, with other structures, that `dlsym` might find.
template <class Function> Function* real(Function* /*ours*/, const char* name, const char* version) {
    return reinterpret_cast<Function*>(dlvsym(RTLD_NEXT, name, version));
}

/// How many reads a queue pair may have outstanding, each way.
struct Depths {
    std::uint8_t incoming = 0;
    std::uint8_t outgoing = 0;
};

/// Null before its handshake.
std::optional<Depths> settled_depths(const ibv_qp* qp);

/// The state of a queue pair, as the device underneath tells it.
ibv_qp_state real_state_of(ibv_qp* qp);

/// How many completions the program has asked `cq` to hold.
std::size_t asked_size_of(const ibv_cq* cq);

void note_registration(const ibv_mr& mr, std::uint64_t chosen_address);
/// Notes the bounds of a window that `request` binds, and makes it fail if it reads beyond those of its own.
void enforce_window_bounds(const ibv_context* context, ibv_send_wr& request, std::size_t size);
/// The memory that a piece of a request stands for, which need not be at the address that it names.
std::span<char> memory_of(const ibv_context* context, const ibv_sge& piece);
// These two give what the device underneath must be told. An address that the driver would refuse stays wrong.
std::uint64_t local_address_underneath(const ibv_context* context, const ibv_sge& piece);
std::uint64_t remote_address_underneath(const ibv_context* context, std::uint32_t rkey, std::uint64_t address);

/// Starts holding a new queue pair's posts to what it was granted. Returns an errno value.
int track_queues(ibv_qp* qp, const QueueShape& asked, const ibv_qp_cap& granted, std::uint32_t real_inline_size);
/// Lets go of its rings, once `destroy` has stopped the device.
void forget_queues(ibv_qp* qp, const std::function<void()>& destroy);

} // namespace shim
