#pragma once

#include <uvrdma/payload.hpp>

#include <array>
#include <type_traits>
#include <vector>

namespace uvrdma {

namespace detail {

template <class Part> inline constexpr bool is_loan = false;
template <class Byte> inline constexpr bool is_loan<Borrowed<Byte>> = true;

template <class Part> using PayloadFor = Payload;

/// The elements of a container that is itself moved are moved too. All others are only looked at.
template <class List>
using PartOf = std::conditional_t<std::is_lvalue_reference_v<List> || std::ranges::view<std::remove_cvref_t<List>>,
                                  std::ranges::range_reference_t<List>, std::ranges::range_rvalue_reference_t<List>>;

template <class List>
concept PartList = std::ranges::sized_range<List> && std::is_lvalue_reference_v<std::ranges::range_reference_t<List>> &&
    std::convertible_to<PartOf<List>, Payload>;

} // namespace detail

/// Several payloads that go as one. Like `Payload`, it is a parameter type: let `gather` make it in the call.
/// `Lends` tells whether a part is known to be borrowed, so that the call needs a callback.
template <class Parts, bool Lends> struct Gather {
    Parts parts; ///< The payloads, in order.
};

/// Joins `parts` into one message or one write, which is admitted or refused whole: `gather(header, borrow(body))`.
/// Each part is copied, owned or borrowed, as it would be on its own.
///
/// Call it like a function. It is a class, because a function could not tell a string literal from another array.
template <class... Parts>
// NOLINTNEXTLINE(readability-identifier-naming)
struct gather : Gather<std::array<Payload, sizeof...(Parts)>, (detail::is_loan<std::remove_cvref_t<Parts>> || ...)> {
    /// Takes the parts.
    explicit gather(detail::PayloadFor<Parts>&&... each) : gather::Gather{{std::move(each)...}} {}
};

/// Joins the elements of a list, which may be of any length. If you move the list, its elements are moved.
template <detail::PartList List>
struct gather<List> : Gather<std::vector<Payload>, detail::is_loan<std::ranges::range_value_t<List>>> {
    /// Takes the list.
    explicit gather(List&& list) {
        this->parts.reserve(std::ranges::size(list));
        for (auto& part : list) this->parts.emplace_back(static_cast<detail::PartOf<List>>(part));
    }
};

/// @cond
template <std::convertible_to<Payload>... Parts> gather(Parts&&...) -> gather<Parts...>;
template <detail::PartList List> gather(List&&) -> gather<List>;

// What neither of those guides takes ends here.
template <> struct gather<void> : Gather<std::array<Payload, 0>, false> {
    template <class... Parts>
    explicit gather(const Parts&...)
        UVRDMA_REFUSE("use gather(data, data, ...) or gather(list_of_data). " UVRDMA_ABOUT_DATA);
};
template <class... Parts> gather(Parts&&...) -> gather<void>;
/// @endcond

} // namespace uvrdma
