#pragma once

#include "loop/descriptor.hpp"
#include "transport/link.hpp"
#include "transport/verbs/async_events.hpp"
#include "transport/verbs/cm.hpp"
#include "transport/verbs/device_handle.hpp"
#include "transport/verbs/protection_domain.hpp"
#include "transport/verbs/stager.hpp"

#include <uvrdma/error.hpp>

#include <array>
#include <unordered_set>

namespace uvrdma::detail::verbs {

constexpr std::uint32_t max_inline_size = 128;
constexpr std::uint32_t siw_vendor_id = 0x626d74;

/// Whether a transfer of `size` bytes from ordinary memory is faster registered than copied. A registration takes
/// about as long as copying 1 MiB, but holds up the loop and the device, which a pipeline of copies does not.
constexpr bool pays_to_register(std::size_t size) {
    return size >= 4 * mebibyte;
}

/// Room for the requests that one call posts. It is in use only during that call, so all links of a device share it.
struct SendChain {
    static constexpr std::size_t max_length = 16;

    std::array<ibv_send_wr, max_length> requests{};
    std::array<std::array<ibv_sge, 2>, max_length> pieces{};
};

/// A link or a group, as its device sees it. Its completion queue has this mailbox as its context.
class DeviceUser : public FailureMailbox {
public:
    virtual void on_completion_event() = 0;
    /// The mailbox of this user, or of another one, has a failure in it.
    virtual void on_woken() = 0;
    virtual void on_device_lost(const Error& why) = 0;

protected:
    ~DeviceUser() = default;
};

/// What one session has on one device. It lives until the session closes or the device is removed,
/// and then until its last link is gone.
class Device final : private CmHandler {
public:
    /// `on_lost` may destroy it. Throws an Error.
    Device(Loop& loop, const std::shared_ptr<CmChannel>& channel, const CmId& on_device, unsigned session_number,
           Callback<void(const Device*)> on_lost);
    ~Device();

    ibv_context* context() const { return handle_.get(); }
    bool carries(const CmId& id) const { return id.get()->verbs->device == context()->device; }
    /// Returns false once the process has forked or changed its credentials.
    bool is_usable() const { return !is_locked_out_of(context()->cmd_fd); }
    const std::string& name() const { return name_; }
    const ibv_device_attr& limits() const { return limits_; }
    bool is_iwarp() const { return context()->device->transport_type == IBV_TRANSPORT_IWARP; }
    /// Linux's emulated iWARP device has faults that no query reveals.
    bool is_siw() const { return is_iwarp() && limits_.vendor_id == siw_vendor_id; }
    ibv_comp_channel* completion_channel() const { return completions_.get(); }
    /// Each vector has an interrupt of its own, so sessions on different cores take different ones.
    int completion_vector() const { return completion_vector_; }

    ProtectionDomain& domain() { return domain_; }
    /// A domain where no memory is open to peers. It is made on the first call. Throws an Error.
    ProtectionDomain& keyless_domain();
    /// All links but the keyless ones share it, so it is never opened to a peer.
    Staging& staging() { return staging_; }
    /// Unlocks the part of it that no link uses now.
    void trim_staging();
    void add_locked_memory(LockedMemory& total) const;
    /// Returns the byte that peers read to probe this side, and registers it on the first call. Throws an Error.
    Landmark landmark();

    /// Devices do not tell how much they can inline: queue pairs are tried with less until one is made.
    std::uint32_t inline_size = max_inline_size;
    // These are found out when they first matter.
    std::optional<bool> reports_writes_as_messages;
    std::optional<bool> has_exact_windows;
    SendChain send_chain;

    void add(DeviceUser& user);
    void remove(DeviceUser& user);
    /// Reads the async events that wait now, so that a failed link can learn the cause.
    void collect_failures();
    /// Ends the links of a device that is gone.
    void end_as_lost();
    /// Lets go of a device that is no longer usable, unless links of this process still work on it.
    void retire_if_unused();
    /// Leaves the loop, and revokes all registrations.
    void shut_down();

private:
    struct DestroyChannel {
        void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
    };

    /// Holds librdmacm's context open, and hears of the device's removal while there is no link.
    class AnchorId : public CmId {
    public:
        AnchorId(const std::shared_ptr<CmChannel>& channel, CmHandler* handler, const CmId& on_device);
        ~AnchorId();
        bool is_removed = false;
    };

    void on_cm_event(const CmEvent& event) override;
    void on_id_lost(const Error& /*why*/) override {}
    void start_watching(Loop& loop);
    void end(const Error& why);
    void on_woken();
    void on_completion_events(int status);
    void on_async_events(int status);

    AnchorId anchor_;
    DeviceHandle handle_;
    ForkDetector fork_detector_;
    std::string name_;
    int completion_vector_;
    ibv_device_attr limits_{};
    ProtectionDomain domain_;
    std::optional<ProtectionDomain> keyless_domain_;
    RegistrationPtr landmark_;
    Staging staging_;
    std::unique_ptr<ibv_comp_channel, DestroyChannel> completions_;
    Descriptor async_descriptor_;
    std::unique_ptr<Watcher> completion_watcher_;
    std::unique_ptr<Watcher> async_watcher_;
    std::unique_ptr<Waker> waker_;
    std::unordered_set<DeviceUser*> users_;
    Callback<void(const Device*)> on_lost_;
    bool has_failed_ = false;
};

} // namespace uvrdma::detail::verbs
