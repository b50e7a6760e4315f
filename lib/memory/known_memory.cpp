#include "memory/known_memory.hpp"

#include "base/errors.hpp"
#include "loop/process_memory.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

std::uintptr_t start_of(Bytes bytes) {
    return reinterpret_cast<std::uintptr_t>(bytes.data());
}

} // namespace

KnownRange::KnownRange(std::shared_ptr<KnownMemory> memory, Bytes bytes, std::optional<Rights> exposed)
    : memory_(std::move(memory)), bytes_(bytes), exposed_(exposed) {
    const std::lock_guard lock(memory_->mutex_);
    entry_ = memory_->ranges_.emplace(start_of(bytes), this);
    if (!exposed_) return;
    ExposedMemory::bytes += bytes_.size();
    ExposedMemory::bytes_in_pages += in_whole_pages(bytes_);
}

KnownRange::~KnownRange() {
    const std::lock_guard lock(memory_->mutex_);
    memory_->ranges_.erase(entry_);
    memory_->kept_.erase(this);
    if (!exposed_) return;
    ExposedMemory::bytes -= bytes_.size();
    ExposedMemory::bytes_in_pages -= in_whole_pages(bytes_);
}

Registration& KnownRange::open_to_peers(Domain& domain) {
    std::erase_if(opened_, [](const auto& entry) { return !entry.second->is_valid(); });
    for (const auto& [its_domain, registration] : opened_) {
        if (its_domain == &domain) return *registration;
    }
    return *opened_.emplace_back(&domain, domain.register_memory(bytes_, exposed_rights(), Need::exposed)).second;
}

/// `storage` holds a pointer back to this, then the user's block.
struct KnownMemory::Allocation {
    static constexpr std::size_t prefix = alignof(Block) + sizeof(Block);

    Allocation(std::shared_ptr<KnownMemory> memory, BlockPtr its_storage)
        : storage(std::move(its_storage)), range(std::move(memory), storage->bytes().subspan(prefix), std::nullopt) {
        new (storage->data()) Allocation*(this);
    }

    static void release(Block* block) noexcept {
        delete *std::launder(reinterpret_cast<Allocation**>(reinterpret_cast<std::byte*>(block) - alignof(Block)));
    }

    BlockPtr storage;
    KnownRange range;
};

std::shared_ptr<Registration> KnownMemory::find(Bytes bytes, Domain& domain, bool is_written) {
    const std::lock_guard lock(mutex_);
    const KnownRange* range = range_around(bytes);
    if (!range) return nullptr;
    const bool is_writable = !range->exposed_ || range->exposed_rights().local_write;
    if (is_written && !is_writable) return nullptr;
    return registration_of(*range, domain, {.local_write = is_writable, .takes_windows = true});
}

KnownRange* KnownMemory::range_around(Bytes bytes) const {
    const auto after = ranges_.upper_bound(start_of(bytes));
    if (after == ranges_.begin()) return nullptr;
    KnownRange* range = std::prev(after)->second;
    const std::size_t offset = start_of(bytes) - start_of(range->bytes());
    return offset + bytes.size() <= range->bytes().size() ? range : nullptr;
}

std::shared_ptr<Registration> KnownMemory::registration_of(const KnownRange& range, Domain& domain, Rights rights) {
    for (auto [entry, end] = kept_.equal_range(&range); entry != end;) {
        const Kept& kept = entry->second;
        if (!kept.registration->is_valid()) {
            entry = kept_.erase(entry);
            continue;
        }
        if (kept.domain == &domain) return kept.registration;
        ++entry;
    }
    std::shared_ptr<Registration> made = domain.register_memory(range.bytes(), rights, Need::spare);
    if (!made) return nullptr;
    kept_.emplace(&range, Kept{&domain, made});
    surplus_.note_taken_here();
    return made;
}

void KnownMemory::give_way() noexcept {
    const std::lock_guard lock(mutex_);
    kept_.clear();
}

BlockPtr KnownMemory::allocate(std::size_t size) {
    BlockPtr storage = make_block(std::max(size, size + Allocation::prefix));
    if (!storage) throw out_of_memory(size);
    std::ranges::fill(storage->bytes(), std::byte{0}); // it may have held a message before
    auto allocation = std::make_unique<Allocation>(shared_from_this(), std::move(storage));
    std::byte* place = allocation.release()->storage->data() + alignof(Block);
    return BlockPtr(new (place) Block{.size = size, .release = Allocation::release});
}

} // namespace uvrdma::detail
