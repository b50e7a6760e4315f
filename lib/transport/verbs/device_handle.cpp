#include "transport/verbs/device_handle.hpp"

#include "loop/descriptor.hpp"
#include "transport/verbs/device_faults.hpp"
#include "transport/verbs/process.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <map>
#include <mutex>

namespace uvrdma::detail::verbs {
namespace {

// Soft-iWARP maps each queue at the lowest free offset of its context, and its provider takes the offset of page
// 144 for a failure. Once a queue would begin there, every later one would too. A spacer, which is a queue of 1 MiB
// that is made first and never used, covers that page.
constexpr int spacer_entries = 32768;

struct Use {
    std::size_t handles = 0;
    ibv_cq* spacer = nullptr;
};

/// The contexts that the sessions of this process have queues on.
struct Uses {
    std::mutex mutex;
    std::map<ibv_context*, Use> by_context;
};

Uses& uses() {
    static auto* const all = new Uses; // never freed: a static Session may be destroyed after it
    return *all;
}

/// An adapter would lock the spacer's memory, so only an iWARP device with no hardware behind it gets one.
bool needs_spacer(const ibv_device& device) {
    const std::string hardware = std::string(device.ibdev_path) + "/device";
    return device.transport_type == IBV_TRANSPORT_IWARP && access(hardware.c_str(), F_OK) != 0;
}

} // namespace

DeviceHandle::DeviceHandle(ibv_context* shared) : context_(shared) {
    if (is_locked_out_of(shared->cmd_fd)) {
        own_.reset(ibv_open_device(shared->device));
        if (!own_) explain_missing_device();
        context_ = own_.get();
    }
    const std::lock_guard lock(uses().mutex);
    Use& use = uses().by_context[context_];
    ++use.handles;
    if (use.handles == 1 && needs_spacer(*context_->device)) {
        use.spacer = ibv_create_cq(context_, spacer_entries, nullptr, nullptr, 0);
    }
}

void DeviceHandle::release_if_last_device(ibv_context* shared) {
    const std::lock_guard lock(uses().mutex);
    if (uses().by_context.contains(shared) || has_device_node(shared->device->dev_name)) return;
    int count = 0;
    if (ibv_device** devices = ibv_get_device_list(&count)) ibv_free_device_list(devices);
    if (count > 0) return;
    // The numbers must stay taken, because librdmacm closes them once it sees another device.
    const Descriptor stand_in(eventfd(0, EFD_CLOEXEC));
    for (const int descriptor : {shared->cmd_fd, shared->async_fd}) dup3(stand_in.get(), descriptor, O_CLOEXEC);
}

DeviceHandle::~DeviceHandle() {
    const std::lock_guard lock(uses().mutex);
    const auto entry = uses().by_context.find(context_);
    Use& use = entry->second;
    --use.handles;
    if (use.handles > 0) return;
    if (use.spacer) ibv_destroy_cq(use.spacer);
    uses().by_context.erase(entry);
}

} // namespace uvrdma::detail::verbs
