#include "transport/verbs/cm.hpp"

#include "loop/standard_descriptors.hpp"
#include "loop/system_errors.hpp"
#include "loop/thread_pool.hpp"
#include "net/interfaces.hpp"
#include "transport/verbs/device_faults.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

template <class Value> void set_option(rdma_cm_id* id, int option, Value value, const char* name) {
    if (rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof value) != 0) throw system_error(errno, name);
}

/// Returns the least n for which 4.096 us * 2^n is at least `timeout`. It is never 0, which would mean no timeout.
std::uint8_t ack_timeout_exponent(std::chrono::microseconds timeout) {
    constexpr std::uint64_t unit_ns = 4096;
    constexpr std::uint64_t max_exponent = 31;
    constexpr std::uint64_t max_microseconds = UINT64_MAX / 2000; // more could overflow below
    const auto microseconds = std::min(static_cast<std::uint64_t>(timeout.count()), max_microseconds);
    const std::uint64_t units = (microseconds * 1000 + unit_ns - 1) / unit_ns;
    const auto exponent = static_cast<std::uint64_t>(std::bit_width(units - 1));
    return static_cast<std::uint8_t>(std::clamp<std::uint64_t>(exponent, 1, max_exponent));
}

} // namespace

// Both constructors delegate, so that the destructor frees the id if they throw.
CmId::CmId(std::shared_ptr<CmChannel> channel, CmHandler* handler, rdma_port_space space) : CmId() {
    channel_ = std::move(channel);
    if (rdma_create_id(channel_->get(), &id_, handler, space) != 0) throw system_error(errno, "rdma_create_id");
    channel_->add(id_);
}

CmId::CmId(std::shared_ptr<CmChannel> channel, rdma_cm_id* id) : CmId() {
    channel_ = std::move(channel);
    id_ = id;
    set_handler(nullptr);
    channel_->add(id_);
}

CmId& CmId::operator=(CmId&& other) noexcept {
    CmId taken(std::move(other));
    swap(taken);
    return *this;
}

void CmId::swap(CmId& other) noexcept {
    std::swap(channel_, other.channel_);
    std::swap(temporary_channel_, other.temporary_channel_);
    std::swap(id_, other.id_);
}

void CmId::reset() {
    if (!id_) return;
    set_handler(nullptr);
    if (!channel_->is_inherited()) channel_->follow_process();
    channel_->remove(id_);
    rdma_destroy_id(std::exchange(id_, nullptr));
    temporary_channel_.reset();
    channel_.reset();
}

void CmId::move_to(std::shared_ptr<CmChannel> channel) {
    rdma_event_channel* target = channel->get();
    if (channel == channel_) return;
    if (rdma_migrate_id(id_, target) != 0) throw system_error(errno, "rdma_migrate_id");
    channel_->remove(id_);
    channel_ = std::move(channel);
    channel_->add(id_);
}

void CmId::bind(Address address) {
    const StandardDescriptorGuard guard; // librdmacm opens a device when it first binds to it
    if (rdma_bind_addr(id_, address.get()) == 0) return;
    const int error = errno;
    // librdmacm notes the address once the kernel has bound it, and then opens the device.
    if (error == ENODEV && local_address().family() != AF_UNSPEC) explain_missing_device();
    // Linux gives EADDRNOTAVAIL for an address that is not there, and also for a port that clashes with a wildcard.
    // A trial with any port throws in the first case.
    if (error == EADDRNOTAVAIL && address.port() != 0) {
        CmId(channel_, static_cast<CmHandler*>(nullptr)).bind(address.with_port(0));
        throw system_error(EADDRINUSE);
    }
    if (error == ENODEV || error == EADDRNOTAVAIL) {
        throw Error(std::errc::no_such_device, "no RDMA device has the address " + address.host());
    }
    if (error == EINVAL) address.check_scope();
    throw device_error(error);
}

void CmId::apply(const Options& options) {
    if (options.traffic_class) {
        set_option(get(), RDMA_OPTION_ID_TOS, *options.traffic_class, "setting the traffic class");
    }
    if (options.ack_timeout) {
        set_option(get(), RDMA_OPTION_ID_ACK_TIMEOUT, ack_timeout_exponent(*options.ack_timeout),
                   "setting the ACK timeout");
    }
}

void CmId::set_flag(int option) {
    set_option(get(), option, 1, "rdma_set_option");
}

void CmId::reject(Bytes private_data) {
    if (!channel_->is_inherited()) channel_->follow_process();
    rdma_reject(id_, private_data.data(), static_cast<std::uint8_t>(private_data.size()));
}

void CmId::call_in_pool(Loop& loop, Callback<int(rdma_cm_id*)> call, Callback<void(int)> done) {
    const auto error = std::make_shared<int>(0);
    auto blocking = [this, error, call = std::move(call)]() mutable {
        *error = move_to_own_thread();
        if (*error == 0 && call(id_) != 0) *error = errno;
    };
    run_in_pool(loop, std::move(blocking), [this, error, done = std::move(done)]() mutable {
        const int error_on_return = move_back();
        done(*error != 0 ? *error : error_on_return);
    });
}

// After setuid each thread has credentials of its own, so the pool's threads are locked out of the loop's channel.
int CmId::move_to_own_thread() try {
    if (!is_locked_out_of(id_->channel->fd)) return 0;
    temporary_channel_ = open_event_channel();
    return rdma_migrate_id(id_, temporary_channel_.get()) == 0 ? 0 : errno;
} catch (const Error& error) {
    return error.code().value();
} catch (const std::bad_alloc&) {
    return ENOMEM;
}

int CmId::move_back() try {
    if (!temporary_channel_) return 0;
    if (rdma_migrate_id(id_, channel_->get()) != 0) return errno;
    temporary_channel_.reset();
    channel_->notice_moved_events();
    return 0;
} catch (const Error& error) {
    return error.code().value();
} catch (const std::bad_alloc&) {
    return ENOMEM;
}

Address scoped_local_address(const std::shared_ptr<CmChannel>& channel, const CmId& id) {
    const Address local = id.local_address();
    if (!local.lacks_scope()) return local;
    for (const NetworkInterface& entry : network_interfaces()) {
        if (entry.address.host_without_scope() != local.host()) continue;
        const CmId trial(channel, static_cast<CmHandler*>(nullptr));
        if (rdma_bind_addr(trial.get(), Address(entry.address).get()) != 0 || !trial.get()->verbs) continue;
        if (trial.get()->verbs->device == id.get()->verbs->device) return local.scoped_like(entry.address);
    }
    throw Error(std::errc::no_such_device, "no RDMA device has the address " + local.host());
}

void release_removed_devices() {
    const StandardDescriptorGuard guard;
    if (ibv_context** devices = rdma_get_devices(nullptr)) rdma_free_devices(devices);
}

} // namespace uvrdma::detail::verbs
