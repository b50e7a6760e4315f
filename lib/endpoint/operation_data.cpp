#include "endpoint/operation_data.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {
namespace {

// A shorter part costs more to track than to copy.
constexpr std::size_t min_uncopied_part = kibibyte;

/// Borrowed memory with no callback is copied, because nothing would tell when the loan ends.
bool may_stay_in_place(const Operation& operation, Payload& payload) {
    return Internals::owner(payload) || (Internals::is_borrowed(payload) && operation.done);
}

bool is_copied(const Operation& operation, Payload& part) {
    return Internals::bytes(part).size() < min_uncopied_part || !may_stay_in_place(operation, part);
}

void set_extents(Operation& operation, std::unique_ptr<Extents> extents) {
    operation.extents = std::move(extents);
    operation.advance(0);
}

bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t whole) {
    return offset <= whole && size <= whole - offset;
}

Error out_of_bounds(std::size_t index, const char* side, std::uint64_t offset, std::uint64_t size,
                    std::uint64_t whole) {
    return {std::errc::result_out_of_range, "segment " + std::to_string(index) + " has size " + std::to_string(size) +
                                                " at " + side + " offset " + std::to_string(offset) + ", and the " +
                                                side + " memory ends at " + std::to_string(whole)};
}

} // namespace

std::size_t total_size(std::span<Payload> parts) {
    std::size_t size = 0;
    for (Payload& part : parts) size += Internals::bytes(part).size();
    return size;
}

Bytes join(std::span<Payload> parts, std::byte* target) {
    std::size_t size = 0;
    for (Payload& part : parts) {
        const Bytes bytes = Internals::bytes(part);
        copy_bytes(target + size, bytes);
        size += bytes.size();
    }
    return {target, size};
}

Error keep_payload(Operation& operation, Payload& payload) {
    if (!may_stay_in_place(operation, payload)) return keep_joined(operation, {&payload, 1});
    operation.owner = std::move(Internals::owner(payload));
    operation.bytes = operation.owner ? operation.owner() : Internals::bytes(payload);
    return {};
}

Error keep_joined(Operation& operation, std::span<Payload> parts) {
    if (Error error = allocate_block(operation, total_size(parts))) return error;
    join(parts, operation.block->data());
    return {};
}

Error keep_parts(Operation& operation, std::span<Payload> parts) {
    if (parts.size() == 1) return keep_payload(operation, parts.front());
    std::size_t copied_size = 0;
    for (Payload& part : parts) {
        if (is_copied(operation, part)) copied_size += Internals::bytes(part).size();
    }
    if (copied_size == total_size(parts)) return keep_joined(operation, parts);

    operation.block = make_block(copied_size);
    auto extents = Extents::make(parts.size());
    if (!operation.block || !extents) return out_of_memory(copied_size + parts.size() * sizeof(Extent));
    std::byte* next_copy = operation.block->data();
    for (Payload& part : parts) {
        Bytes bytes = Internals::bytes(part);
        if (is_copied(operation, part)) {
            bytes = join({&part, 1}, next_copy);
            next_copy += bytes.size();
        } else if (Internals::owner(part)) {
            bytes = extents->keep(Internals::owner(part));
        }
        extents->append({bytes, operation.remote_address + extents->total_size()});
    }
    set_extents(operation, std::move(extents));
    return {};
}

Error keep_segments(Operation& operation, Bytes local, std::uint64_t remote_size, std::span<const Segment> segments) {
    auto extents = Extents::make(segments.size());
    if (!extents) return out_of_memory(segments.size() * sizeof(Extent));
    extents->common_range = local;
    for (std::size_t index = 0; index < segments.size(); ++index) {
        const auto [here, there, size] = segments[index];
        if (!fits(here, size, local.size())) return out_of_bounds(index, "local", here, size, local.size());
        if (!fits(there, size, remote_size)) return out_of_bounds(index, "remote", there, size, remote_size);
        extents->append({local.subspan(here, size), operation.remote_address + there});
    }
    set_extents(operation, std::move(extents));
    return {};
}

Error allocate_block(Operation& operation, std::uint64_t size) {
    operation.block = make_block(size);
    if (!operation.block) return out_of_memory(size);
    operation.bytes = operation.block->bytes();
    return {};
}

Error store_operands(Operation& operation, const AtomicOperands& operands) {
    if (Error error = allocate_block(operation, sizeof(AtomicState))) return error;
    auto* state = new (operation.block->data()) AtomicState{0, operands};
    operation.bytes = std::as_bytes(std::span(&state->old_value, 1));
    return {};
}

} // namespace uvrdma::detail
