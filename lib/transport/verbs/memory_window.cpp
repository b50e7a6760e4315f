#include "transport/verbs/memory_window.hpp"

#include "transport/verbs/trial_pair.hpp"

namespace uvrdma::detail::verbs {
namespace {

/// Takes the steps of a loan, with this side as its own peer.
class WindowTrial {
public:
    WindowTrial(Device& device, rdma_cm_id& id, const MemoryRegion& region, Bytes memory, MemoryWindow window)
        : region_(region), source_(memory.subspan(read_size, read_size)), pair_(device, id),
          window_(std::move(window)) {}

    /// The second binding shows that a window can be used again.
    bool lends() {
        return succeeds(make_binding()) && succeeds(make_read(0)) && invalidate() && succeeds(make_binding()) &&
               succeeds(make_read(0));
    }

    bool refuses_read_beyond_window() {
        if (!lends()) return false;
        // The refusal stops this pair, which may then flush the read before it hears why.
        const std::optional<ibv_wc> beyond = run_signalled(make_read(1));
        return beyond && beyond->status != IBV_WC_SUCCESS;
    }

private:
    static constexpr std::uint32_t read_size = 64;

    std::optional<ibv_wc> run_signalled(ibv_send_wr request) {
        request.send_flags = IBV_SEND_SIGNALED;
        return pair_.run(request);
    }

    bool succeeds(const ibv_send_wr& request) {
        const std::optional<ibv_wc> completion = run_signalled(request);
        return completion && completion->status == IBV_WC_SUCCESS;
    }

    ibv_send_wr make_binding() const { return window_.make_binding(region_, source_); }

    ibv_send_wr make_read(std::size_t offset) {
        ibv_send_wr read{};
        read.opcode = IBV_WR_RDMA_READ;
        read.sg_list = &sink_;
        read.num_sge = 1;
        read.wr.rdma = {region_.address_of(source_) + offset, window_.key()};
        return read;
    }

    bool invalidate() {
        ibv_send_wr request{};
        request.opcode = IBV_WR_LOCAL_INV;
        request.invalidate_rkey = window_.key();
        window_.note_invalidated();
        return succeeds(request);
    }

    const MemoryRegion& region_;
    Bytes source_;
    ibv_sge sink_{region_.address, read_size, region_.lkey};
    TrialPair pair_;
    MemoryWindow window_;
};

bool passes_trial(Device& device, rdma_cm_id& id, bool (WindowTrial::*step)()) try {
    // Only devices touch it. As with the landmark, a fork may hide the page from the child.
    alignas(4096) static std::array<std::byte, 4096> page;
    MemoryWindow window(device.domain());
    if (!window) return false;
    const RegistrationPtr registration =
        device.domain().register_memory(page, {.local_write = true, .takes_windows = true}, Need::spare);
    const auto* region = static_cast<const MemoryRegion*>(registration.get());
    if (!region || !region->takes_windows()) return false;
    WindowTrial trial(device, id, *region, page, std::move(window));
    return (trial.*step)();
} catch (const std::bad_alloc&) {
    return false;
}

} // namespace

ibv_send_wr MemoryWindow::make_binding(const MemoryRegion& region, Bytes bytes) const {
    ibv_send_wr request{};
    request.opcode = IBV_WR_BIND_MW;
    request.bind_mw.mw = window_.get();
    request.bind_mw.rkey = key();
    // It is not zero-based, because rxe would then ignore a read that is repeated after a lost packet.
    request.bind_mw.bind_info = {region.get(), region.address_of(bytes), bytes.size(), IBV_ACCESS_REMOTE_READ};
    return request;
}

bool find_out_about_windows(Device& device, rdma_cm_id& id) {
    std::optional<bool>& has_windows = device.domain().has_windows;
    if (!has_windows) {
        has_windows = true; // for the trial's own registration
        has_windows = !device.is_iwarp() && passes_trial(device, id, &WindowTrial::lends);
    }
    return has_windows.value_or(false);
}

bool are_windows_exact(Device& device, rdma_cm_id& id) {
    if (!device.has_exact_windows) {
        device.has_exact_windows = passes_trial(device, id, &WindowTrial::refuses_read_beyond_window);
    }
    return device.has_exact_windows.value_or(false);
}

} // namespace uvrdma::detail::verbs
