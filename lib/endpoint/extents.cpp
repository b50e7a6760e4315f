#include "endpoint/extents.hpp"

namespace uvrdma::detail {
namespace {

bool continues(const Extent& earlier, const Extent& later) {
    const std::size_t size = earlier.bytes.size();
    return later.bytes.data() == earlier.bytes.data() + size && later.remote_address == earlier.remote_address + size;
}

} // namespace

std::unique_ptr<Extents> Extents::make(std::size_t capacity) {
    auto extents = std::make_unique<Extents>();
    extents->list_ = make_block(capacity * sizeof(Extent));
    return extents->list_ ? std::move(extents) : nullptr;
}

void Extents::append(const Extent& extent) {
    if (extent.bytes.empty()) return;
    total_size_ += extent.bytes.size();
    Extent* const end = data() + count_;
    if (count_ > 0 && continues(end[-1], extent)) {
        Bytes& last = end[-1].bytes;
        last = {last.data(), last.size() + extent.bytes.size()};
        return;
    }
    new (end) Extent(extent);
    ++count_;
}

Extents::Kept& Extents::add_kept() {
    kept_.push(std::make_unique<Kept>());
    return *kept_.back();
}

Bytes Extents::keep(Internals::Owner& owner) {
    Kept& kept = add_kept();
    kept.owner = std::move(owner);
    const Bytes bytes = kept.owner();
    owned_size_ += bytes.size();
    return bytes;
}

void Extents::keep(std::shared_ptr<Registration> registration) {
    add_kept().registration = std::move(registration);
}

void Extents::release_registrations() {
    for (Kept* kept = kept_.front(); kept; kept = kept->next) kept->registration.reset();
}

} // namespace uvrdma::detail
