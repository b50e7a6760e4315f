#include "api/layouts.hpp"
#include "support/rig.hpp"

using namespace test;
using namespace uvrdma::detail;

namespace {

struct AnyValue {
    // NOLINTNEXTLINE(google-explicit-constructor): it stands for any field
    template <class T> operator T() const { return T(); }
};

template <class Struct, class... Values> constexpr std::size_t count_fields() {
    if constexpr (requires { Struct{Values()..., AnyValue()}; }) {
        return count_fields<Struct, Values..., AnyValue>();
    } else {
        return sizeof...(Values);
    }
}

template <class Struct, class... Fields> void check_listed(const std::tuple<Fields Struct::*...>& fields) {
    CHECK(sizeof...(Fields) == count_fields<Struct>());
    const Struct options;
    CHECK(end_offset(options, options.*std::get<sizeof...(Fields) - 1>(fields)) == end_of_fields(options));
}

} // namespace

TEST_CASE("the library copies every field of each options struct, up to the end that the headers state") {
    check_listed(session_option_fields);
    check_listed(option_fields);
    check_listed(share_option_fields);
    check_listed(group_option_fields);
    CHECK(std::tuple_size_v<decltype(call_limit_fields)> == count_fields<CallLimits>());
}

TEST_CASE("a field that a caller's headers lack has its default") {
    const SessionOptions given{.busy_poll = 1ms, .keep_alive_timeout = 5s, .receive_budget = 1};
    const SessionOptions own = in_own_layout(given, end_offset(given, given.keep_alive_timeout), session_option_fields);
    CHECK(own.keep_alive_timeout == 5s);
    CHECK(own.receive_budget == SessionOptions().receive_budget);
}

TEST_CASE("a field that the library lacks is refused, unless it is zero") {
    struct Later {
        SessionOptions known;
        std::uint64_t added = 0;
    } given;
    const auto adopt = [&] { in_own_layout(given.known, sizeof given, session_option_fields); };
    CHECK_SUCCESS(thrown_by(adopt));
    given.added = 1;
    check_error(thrown_by(adopt), std::errc::invalid_argument, {"upgrade the library"});
}
