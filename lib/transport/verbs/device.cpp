#include "transport/verbs/device.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

namespace uvrdma::detail::verbs {
namespace {

constexpr std::size_t completion_events_per_turn = 64;

int choose_completion_vector(const ibv_context& context, unsigned session_number) {
    const unsigned count = std::max(1U, static_cast<unsigned>(context.num_comp_vectors));
    return static_cast<int>(session_number % count);
}

/// Azure's adapter grants any inline size, and then fetches the bytes as if they were registered.
bool is_mana(const ibv_device& device, const ibv_device_attr& limits) {
    constexpr std::uint32_t microsofts_vendor_id = 0x1414;
    std::uint32_t vendor_id = limits.vendor_id; // older kernels leave this 0
    if (vendor_id == 0) std::ifstream(std::string(device.ibdev_path) + "/device/vendor") >> std::hex >> vendor_id;
    return vendor_id == microsofts_vendor_id;
}

} // namespace

Device::AnchorId::AnchorId(const std::shared_ptr<CmChannel>& channel, CmHandler* handler, const CmId& on_device)
    : CmId(channel, handler) {
    bind(scoped_local_address(channel, on_device).with_port(0));
    if (get()->verbs != on_device.get()->verbs) {
        throw Error(std::errc::no_such_device, "no RDMA device has the address " + on_device.local_address().host());
    }
}

Device::AnchorId::~AnchorId() {
    if (is_removed) DeviceHandle::release_if_last_device(get()->verbs);
    reset();
    if (is_removed) release_removed_devices();
}

Device::Device(Loop& loop, const std::shared_ptr<CmChannel>& channel, const CmId& on_device, unsigned session_number,
               Callback<void(const Device*)> on_lost)
    : anchor_(channel, this, on_device), handle_(anchor_.get()->verbs), name_(ibv_get_device_name(context()->device)),
      completion_vector_(choose_completion_vector(*context(), session_number)), domain_(context()),
      staging_({loop, domain_}), on_lost_(std::move(on_lost)) {
    if (const int error = ibv_query_device(context(), &limits_)) throw system_error(error, "ibv_query_device");
    domain_.has_atomics = limits_.atomic_cap != IBV_ATOMIC_NONE;
    domain_.needs_real_addresses = is_siw();
    if (is_mana(*context()->device, limits_)) inline_size = 0;
    completions_.reset(ibv_create_comp_channel(context()));
    if (!completions_) throw system_error(errno, "ibv_create_comp_channel");
    // A loop allows one watcher for each descriptor number, and two sessions may share a loop.
    async_descriptor_ = Descriptor(fcntl(context()->async_fd, F_DUPFD_CLOEXEC, 0));
    if (!async_descriptor_) throw system_error(errno, "dup");
    start_watching(loop);
}

void Device::start_watching(Loop& loop) {
    completion_watcher_ =
        std::make_unique<Watcher>(loop, completions_->fd, [this](int status, int) { on_completion_events(status); });
    async_watcher_ =
        std::make_unique<Watcher>(loop, async_descriptor_.get(), [this](int status, int) { on_async_events(status); });
    waker_ = std::make_unique<Waker>(loop, [this] { on_woken(); });
    completion_watcher_->watch(UV_READABLE);
    async_watcher_->watch(UV_READABLE);
}

Device::~Device() = default;

void Device::add(DeviceUser& user) {
    users_.insert(&user);
    user.open(*waker_);
}

void Device::remove(DeviceUser& user) {
    user.close();
    users_.erase(&user);
}

ProtectionDomain& Device::keyless_domain() {
    return keyless_domain_ ? *keyless_domain_ : keyless_domain_.emplace(context());
}

void Device::add_locked_memory(LockedMemory& total) const {
    domain_.add_locked_memory(total);
    if (keyless_domain_) keyless_domain_->add_locked_memory(total);
}

Landmark Device::landmark() {
    // The byte has a page to itself. A fork may hide a registered page from the child, which then loses nothing else.
    alignas(4096) static std::array<std::byte, 4096> page;
    if (!landmark_) landmark_ = domain_.register_memory(Bytes(page).first(1), {.remote_read = true}, Need::essential);
    return {landmark_->address, landmark_->rkey};
}

void Device::trim_staging() {
    staging_.small.trim();
    staging_.large.trim();
}

void Device::on_woken() {
    if (has_failed_) {
        end_as_lost();
        return;
    }
    for (DeviceUser* user : users_) user->on_woken();
}

void Device::on_completion_events(int status) {
    if (status < 0) {
        end_as_lost();
        return;
    }
    // Each queue has at most one event waiting, so a lone link needs no second call to find the channel empty.
    const std::size_t max_events = std::clamp<std::size_t>(users_.size(), 1, completion_events_per_turn);
    for (std::size_t taken = 0; taken < max_events; ++taken) {
        ibv_cq* queue = nullptr;
        void* mailbox = nullptr;
        if (ibv_get_cq_event(completions_.get(), &queue, &mailbox) != 0) {
            if (errno != EAGAIN && errno != EINTR) end_as_lost();
            return;
        }
        static_cast<DeviceUser*>(static_cast<FailureMailbox*>(mailbox))->on_completion_event();
    }
}

void Device::on_async_events(int status) {
    // After the draining, errno is that of the read that ended it.
    if (status < 0 || !drain_async_events(context()) || errno == EIO) end_as_lost();
}

void Device::collect_failures() {
    if (!waker_ || drain_async_events(context())) return;
    has_failed_ = true;
    waker_->wake();
}

void Device::on_cm_event(const CmEvent& event) {
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) end_as_lost();
}

void Device::end_as_lost() {
    anchor_.is_removed = true;
    end(or_no_memory([this] {
        return Error(std::errc::no_such_device, "the RDMA device " + name_ + " was removed, or has failed");
    }));
}

void Device::retire_if_unused() {
    if (fork_detector_.has_forked() || users_.empty()) end(forked_error());
}

void Device::end(const Error& why) {
    if (!on_lost_) return;
    for (DeviceUser* user : users_) {
        user->close();
        user->on_device_lost(why);
    }
    shut_down();
    Callback<void(const Device*)> on_lost = std::move(on_lost_);
    on_lost(this); // this may destroy the device
}

void Device::shut_down() {
    anchor_.set_handler(nullptr);
    completion_watcher_.reset();
    async_watcher_.reset();
    waker_.reset();
    domain_.revoke_all();
    if (keyless_domain_) keyless_domain_->revoke_all();
}

} // namespace uvrdma::detail::verbs
