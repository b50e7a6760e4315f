#include "transport/iwarp/stag_table.hpp"

#include "loop/system_errors.hpp"
#include "transport/iwarp/terminate.hpp"

#include <uv.h>

#include <atomic>

namespace uvrdma::detail::iwarp {
namespace {

constexpr std::uintptr_t page_offset_mask = 0xfff;

/// A Terminate names other faults for the target of a write than for the source of a read.
struct AccessFaults {
    Fault invalid_stag;
    Fault wrap;
    Fault bounds;
};

constexpr AccessFaults write_faults{Fault::invalid_stag, Fault::wrap, Fault::bounds};
constexpr AccessFaults read_faults{Fault::source_invalid_stag, Fault::source_wrap, Fault::source_bounds};

} // namespace

class StagTable::Entry final : public Registration {
public:
    Entry(StagTable& table, std::uint32_t stag, std::shared_ptr<Exposure> exposure)
        : table_(table), exposure_(std::move(exposure)) {
        address = exposure_->address;
        rkey = stag;
        lkey = stag;
    }

    ~Entry() override {
        // A table that is gone has revoked all its entries.
        if (exposure_->revoked) return;
        exposure_->revoked = true;
        table_.exposures_.erase(rkey);
    }

    bool is_valid() const override { return !exposure_->revoked; }

    void issue_to(std::uint64_t stream) override {
        const bool is_only_holder = exposure_->holder == Exposure::nobody || exposure_->holder == stream;
        exposure_->holder = is_only_holder ? stream : Exposure::several;
    }

private:
    StagTable& table_;
    std::shared_ptr<Exposure> exposure_;
};

StagTable::~StagTable() {
    for (const auto& entry : exposures_) entry.second->revoked = true;
}

std::uint64_t StagTable::new_stream() {
    static std::atomic<std::uint64_t> streams;
    return ++streams;
}

std::uint32_t StagTable::random() {
    if (entropy_left_ == 0) {
        const int status = uv_random(nullptr, nullptr, entropy_.data(), sizeof entropy_, 0, nullptr);
        if (status != 0) throw libuv_error(status, "uv_random");
        entropy_left_ = entropy_.size();
    }
    return entropy_[--entropy_left_];
}

RegistrationPtr StagTable::register_memory(Bytes memory, Rights rights, Need /*need*/) {
    // A made-up address tells peers nothing of this process's layout, and is more for a guesser to get right.
    // It keeps the offset in the page, and so the alignment.
    const std::uintptr_t page_offset = reinterpret_cast<std::uintptr_t>(memory.data()) & page_offset_mask;
    const std::uint64_t address = (std::uint64_t{random()} << 16) | page_offset;
    auto exposure = std::make_shared<Exposure>(Exposure{memory, address, rights});
    std::uint32_t stag = random();
    while (stag < lowest_stag || exposures_.contains(stag)) stag = random();
    // The entry is made before the STag is listed. Otherwise a failure to make it would leave the memory exposed.
    auto entry = std::make_unique<Entry>(*this, stag, exposure);
    exposures_.emplace(stag, std::move(exposure));
    return entry;
}

StagTable::Slice StagTable::find(std::uint32_t stag, std::uint64_t address, std::size_t size, bool writing) const {
    const AccessFaults& faults = writing ? write_faults : read_faults;
    const auto found = exposures_.find(stag);
    if (found == exposures_.end()) throw Violation(faults.invalid_stag);
    const Exposure& exposure = *found->second;
    const bool is_allowed = writing ? exposure.rights.remote_write : exposure.rights.remote_read;
    if (!is_allowed) throw Violation(Fault::access_rights);
    const std::uint64_t end = address + size;
    if (end < address) throw Violation(faults.wrap);
    if (address < exposure.address || end > exposure.address + exposure.bytes.size()) throw Violation(faults.bounds);
    return {found->second, exposure.bytes.subspan(address - exposure.address, size)};
}

StagTable::Slice StagTable::for_writing(std::uint32_t stag, std::uint64_t address, std::size_t size) const {
    return find(stag, address, size, true);
}

StagTable::Slice StagTable::for_reading(std::uint32_t stag, std::uint64_t address, std::size_t size) const {
    return find(stag, address, size, false);
}

void StagTable::invalidate(std::uint32_t stag, std::uint64_t stream) {
    const auto found = exposures_.find(stag);
    if (found == exposures_.end()) throw Violation(Fault::source_invalid_stag);
    if (found->second->holder != stream) throw Violation(Fault::cannot_invalidate);
    found->second->revoked = true;
    exposures_.erase(found);
}

} // namespace uvrdma::detail::iwarp
