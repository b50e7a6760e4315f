#pragma once

#include <uvrdma/advice.hpp>
#include <uvrdma/buffer.hpp>
#include <uvrdma/callback.hpp>
#include <uvrdma/remote_key.hpp>

#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace uvrdma {

namespace layering {
struct LayerAccess;
} // namespace layering

namespace detail {

template <class T, class... Types> inline constexpr bool is_one_of = (std::is_same_v<T, Types> || ...);

template <class T>
concept Character = is_one_of<T, char, char8_t, char16_t, char32_t, wchar_t>;

template <class T>
concept ByteLike = is_one_of<T, std::byte, char, unsigned char, signed char, char8_t>;

/// Behind a pointer to any other type, a size could count bytes or elements.
template <class T>
concept ByteOrVoid = ByteLike<std::remove_const_t<T>> || std::is_void_v<T>;

/// A parameter of type `std::size_t` would also take the `{}` that is meant as an empty callback.
template <class T>
concept ByteCount = std::integral<T> && !std::same_as<T, bool> && !Character<T>;

/// Its bytes are all there is to it.
template <class T>
concept Flat = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::ranges::view<T>;

template <class Range>
concept FlatRange =
    std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> && Flat<std::ranges::range_value_t<Range>>;

template <class T>
concept Number = std::is_arithmetic_v<T> || std::same_as<T, std::byte>;

/// Numbers mean the same to a peer. A struct may hold pointers, and padding with stale bytes.
template <class Range>
concept NumberRange = FlatRange<Range> && Number<std::ranges::range_value_t<Range>>;

/// The type of a string literal, which an array of constant characters has too.
template <class Range> inline constexpr bool is_like_literal = false;
template <Character Element, std::size_t Size> inline constexpr bool is_like_literal<const Element[Size]> = true;

/// Its name is the compiler's error message.
void this_array_is_no_string_literal_so_pass_std_span_of_it();

/// The bytes of a range, writable if its elements are.
template <FlatRange Range> auto bytes_of(Range&& range) noexcept {
    const std::span elements(std::ranges::data(range), std::ranges::size(range));
    if constexpr (std::is_const_v<typename decltype(elements)::element_type>) {
        return std::as_bytes(elements);
    } else {
        return std::as_writable_bytes(elements);
    }
}

/// The `size` bytes at `data`, writable unless it points to constants.
template <ByteOrVoid Byte> auto bytes_at(Byte* data, ByteCount auto size) noexcept {
    using Element = std::conditional_t<std::is_const_v<Byte>, const std::byte, std::byte>;
    return std::span(reinterpret_cast<Element*>(data), static_cast<std::size_t>(size));
}

/// The pointer of a `send` or a `write` that also takes a size. As a class, it matches no better than a `Payload` does,
/// so `send(text, nullptr)` goes to the overload that is no template.
struct BytePointer {
    BytePointer(ByteOrVoid auto* data) noexcept : value(data) {}
    const void* value;
};

template <class T>
concept NoByteCount = std::is_arithmetic_v<T> && !ByteCount<T>;

/// The size behind that pointer. A literal `0` or `NULL` may be meant as "no callback", and would send nothing.
template <class Unused = void> struct ByteSize {
    /// A literal zero converts to a pointer as well as to this parameter, and a template loses the tie.
    template <class...> ByteSize(std::size_t size) noexcept : value(size) {}
    ByteSize(const ByteSize*) UVRDMA_REFUSE("is this 0 a size, or no callback? For all of a string, leave it out. For "
                                            "no bytes, write std::size_t{0}");
    template <NoByteCount Other> ByteSize(Other) {
        static_assert(ByteCount<Other>, "a size is a whole number. " UVRDMA_ABOUT_DATA);
    }
    std::size_t value = 0;
};

} // namespace detail

/// Memory on loan to one operation. `borrow` makes it.
template <class Byte> struct Borrowed {
    std::span<Byte> bytes; ///< The memory.
};

/// Lends a contiguous range of bytes or numbers to an operation, which then needs no copy of it. The memory must stay
/// valid, and unchanged by you, until the operation's callback runs or the session is destroyed.
template <detail::NumberRange Range>
requires std::ranges::borrowed_range<Range>
auto borrow(Range&& memory) noexcept {
    const auto bytes = detail::bytes_of(memory);
    return Borrowed<typename decltype(bytes)::element_type>{bytes};
}

/// Lends the `size` bytes at `data`, which points to bytes, characters or `void`.
template <detail::ByteOrVoid Byte> auto borrow(Byte* data, detail::ByteCount auto size) noexcept {
    return borrow(detail::bytes_at(data, size));
}

/// @cond
template <class...>
Borrowed<std::byte> borrow(...)
    UVRDMA_REFUSE("borrow takes a contiguous range of bytes or numbers that outlives the operation, so no temporary: "
                  "a variable, or std::span(pointer, count). For one number, or a struct with no pointer or string in "
                  "it, pass std::as_writable_bytes(std::span(&object, 1)), or std::as_bytes if it is constant");
template <detail::Character Element, std::size_t Size>
Borrowed<std::byte> borrow(const Element (&)[Size]) UVRDMA_REFUSE(
    "does a final zero belong to it? Borrow std::string_view(array) for its text, or std::span(array) for all of it");
/// @endcond

/// The bytes to send or write. It is a parameter type: let the compiler make it from what you have.
/// Numbers go as their bytes, in this host's order. For a struct, pass `std::as_bytes(std::span(&object, 1))`.
class Payload {
public:
    /// No bytes.
    Payload() noexcept = default;

    /// A contiguous range of bytes or numbers: all of it is copied before the call returns.
    template <detail::NumberRange Range>
    requires(!detail::is_like_literal<std::remove_reference_t<Range>>)
        // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a Payload is no range
        Payload(Range&& range)
    noexcept : data_(std::ranges::data(range)), size_(std::ranges::size(range) * sizeof(*std::ranges::data(range))) {}

    /// The `size` bytes at `data`, which points to bytes, characters or `void`. They are copied too.
    template <detail::ByteOrVoid Byte>
    Payload(Byte* data, detail::ByteCount auto size) noexcept : Payload(detail::bytes_at(data, size)) {}

    /// A string literal goes without its final zero. Any other array of constant characters does not compile: pass
    /// `std::span(array)` for all of it, or `std::string_view(array)` for its text.
    template <detail::Character Element, std::size_t Size>
    consteval Payload(const Element (&literal)[Size]) noexcept // NOLINT(*-c-arrays)
        : data_(literal), size_((Size - 1) * sizeof(Element)) {
        // Of all addresses, only that of a literal counts as a constant here.
        if (!__builtin_constant_p(literal)) detail::this_array_is_no_string_literal_so_pass_std_span_of_it();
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
    template <class Element>
    requires detail::NumberRange<std::vector<Element>> Payload(std::vector<Element>&& elements)
        : owner_(own(std::move(elements))) {}

    /// A key goes as its `to_bytes()`. The peer reads it with `RemoteKey::from_bytes`.
    Payload(const RemoteKey& key) : owner_(own(key.to_bytes())) {}

    /// Memory on loan: see `borrow`.
    template <class Byte>
    Payload(Borrowed<Byte> loan) noexcept : data_(loan.bytes.data()), size_(loan.bytes.size_bytes()), borrowed_(true) {}

    /// The number of bytes.
    std::size_t size() const { return owner_ ? owner_().size() : size_; }
    /// Copies the bytes unless it owns them, so that a layer can keep the payload past its call.
    void make_owned() {
        if (!owner_) *this = std::vector<std::byte>(view().begin(), view().end());
    }

private:
    friend struct detail::Internals;
    friend struct detail::CoroutineAccess;
    friend struct layering::LayerAccess;
    using Owner = Callback<std::span<const std::byte>()>;

    template <class Container> static Owner own(Container container) {
        return [kept = std::move(container)] { return detail::bytes_of(kept); };
    }

    std::span<const std::byte> view() const noexcept { return {static_cast<const std::byte*>(data_), size_}; }

    const void* data_ = nullptr; ///< Not a span of bytes, which a constant expression could not make of a literal.
    std::size_t size_ = 0;
    mutable Owner owner_;
    bool borrowed_ = false;
};

} // namespace uvrdma
