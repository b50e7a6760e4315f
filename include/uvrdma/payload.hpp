#pragma once

#include <uvrdma/buffer.hpp>
#include <uvrdma/callback.hpp>

#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace uvrdma {

namespace detail {

template <class T>
concept ByteLike = std::same_as<T, std::byte> || std::same_as<T, char> || std::same_as<T, unsigned char> ||
    std::same_as<T, signed char> || std::same_as<T, char8_t>;

template <class Range>
concept FlatRange = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
    std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>;

template <class Range>
concept ByteRange = FlatRange<Range> && ByteLike<std::ranges::range_value_t<Range>>;

/// The bytes of a range, writable if its elements are.
template <FlatRange Range> auto bytes_of(Range&& range) noexcept {
    const std::span elements(std::ranges::data(range), std::ranges::size(range));
    if constexpr (std::is_const_v<typename decltype(elements)::element_type>) {
        return std::as_bytes(elements);
    } else {
        return std::as_writable_bytes(elements);
    }
}

} // namespace detail

/// Memory on loan to one operation. `borrow` makes it.
template <class Byte> struct Borrowed {
    std::span<Byte> bytes; ///< The memory.
};

/// Lends memory to an operation, which then needs no copy of it. The memory must stay valid, and unchanged
/// by you, until the operation's callback runs or the session is destroyed.
template <detail::ByteRange Range>
requires std::ranges::borrowed_range<Range>
auto borrow(Range&& memory) noexcept {
    const auto bytes = detail::bytes_of(memory);
    return Borrowed<typename decltype(bytes)::element_type>{bytes};
}

/// The bytes to send or write. It is a parameter type: let the compiler make it from what you have.
/// Use `std::as_bytes` for anything wider than a byte.
///
/// @warning An array of `const char` or `const char8_t` cannot be told from a string literal, so it loses its last
/// byte if that is zero. To send all of a binary array, pass `std::span(array)`.
class Payload {
public:
    /// No bytes.
    Payload() noexcept = default;

    /// A view: the bytes are copied before the call returns. A string literal goes without its final zero.
    // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a Payload is no range
    template <detail::ByteRange Range> Payload(Range&& bytes) noexcept : view_(detail::bytes_of(bytes)) {
        using Plain = std::remove_reference_t<Range>;
        using Element = std::remove_extent_t<Plain>;
        if constexpr (std::is_array_v<Plain> &&
                      (std::same_as<Element, const char> || std::same_as<Element, const char8_t>)) {
            if (view_.back() == std::byte{0}) view_ = view_.first(view_.size() - 1);
        }
    }

    /// A C string, copied without its final zero.
    template <class Pointer>
    requires std::same_as<Pointer, const char*> || std::same_as<Pointer, char*> Payload(const Pointer& text)
    noexcept : Payload(text ? std::string_view(text) : std::string_view()) {}

    /// A moved string: the operation owns it, and frees it when done.
    Payload(std::string&& bytes) : owner_(own(std::move(bytes))) {}
    /// A moved buffer: the operation owns it, and frees it when done.
    Payload(Buffer&& bytes) : owner_(own(std::move(bytes))) {}
    /// A moved vector: the operation owns it, and frees it when done.
    template <detail::ByteLike Byte> Payload(std::vector<Byte>&& bytes) : owner_(own(std::move(bytes))) {}

    /// Memory on loan: see `borrow`.
    template <class Byte> Payload(Borrowed<Byte> loan) noexcept : view_(loan.bytes), borrowed_(true) {}

    /// The number of bytes.
    std::size_t size() const { return owner_ ? owner_().size() : view_.size(); }
    /// Copies the bytes unless it owns them, so that a layer can keep the payload past its call.
    void make_owned() {
        if (!owner_) *this = std::vector<std::byte>(view_.begin(), view_.end());
    }

private:
    friend struct detail::Internals;
    friend struct detail::CoroutineAccess;
    using Owner = Callback<std::span<const std::byte>()>;

    template <class Container> static Owner own(Container container) {
        return [kept = std::move(container)] { return detail::bytes_of(kept); };
    }

    std::span<const std::byte> view_;
    mutable Owner owner_;
    bool borrowed_ = false;
};

} // namespace uvrdma
