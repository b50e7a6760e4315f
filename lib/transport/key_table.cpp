#include "transport/key_table.hpp"

#include "transport/random_address.hpp"

#include <atomic>

namespace uvrdma::detail {

class KeyTable::Entry final : public Registration {
public:
    Entry(KeyTable& table, std::uint32_t key, std::shared_ptr<Exposure> exposure)
        : table_(table), exposure_(std::move(exposure)) {
        address = exposure_->address;
        rkey = key;
        lkey = key;
    }

    ~Entry() override {
        // A table that is gone has revoked all its entries.
        if (!exposure_->revoked) table_.revoke(rkey);
    }

    bool is_valid() const override { return !exposure_->revoked; }

    void issue_to(std::uint64_t serial) override {
        const bool is_only_holder = exposure_->holder == Exposure::nobody || exposure_->holder == serial;
        exposure_->holder = is_only_holder ? serial : Exposure::several;
    }

private:
    KeyTable& table_;
    std::shared_ptr<Exposure> exposure_;
};

KeyTable::~KeyTable() {
    for (const auto& entry : exposures_) entry.second->revoked = true;
}

std::uint64_t KeyTable::new_serial() {
    static std::atomic<std::uint64_t> serials;
    return ++serials;
}

RegistrationPtr KeyTable::register_memory(Bytes memory, Rights rights, Need /*need*/) {
    const std::uint64_t address = random_address_for(memory.data(), smallest_page_size);
    auto exposure = std::make_shared<Exposure>(Exposure{memory, address, rights});
    std::uint32_t key = 0;
    while (key < lowest_key || exposures_.contains(key)) key = random_number<std::uint32_t>();
    // The entry is made before the key is listed. Otherwise a failure to make it would leave the memory exposed.
    auto entry = std::make_unique<Entry>(*this, key, exposure);
    exposures_.emplace(key, std::move(exposure));
    return entry;
}

std::shared_ptr<const Exposure> KeyTable::find(std::uint32_t key) const {
    const auto found = exposures_.find(key);
    return found == exposures_.end() ? nullptr : found->second;
}

void KeyTable::revoke(std::uint32_t key) {
    // The key is not listed if there was no memory for that.
    if (const auto entry = exposures_.extract(key)) entry.mapped()->revoked = true;
}

} // namespace uvrdma::detail
