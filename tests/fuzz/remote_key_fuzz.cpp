#include "fuzz/fuzz.hpp"

#include <uvrdma/uvrdma.hpp>

using namespace uvrdma;

void test::fuzz(Bytes input) try {
    if (input.size() < 16) return;
    const auto offset = detail::load<std::uint64_t>(input.data());
    const auto size = detail::load<std::uint64_t>(input.data() + 8);
    const RemoteKey key = RemoteKey::from_bytes(input.subspan(16));
    expect(RemoteKey::from_bytes(key.to_bytes()) == key, "a key reads back as it was written");
    const RemoteKey slice = key.slice(offset, size);
    expect(slice.size() <= key.size() && slice.address() - key.address() <= key.size() - slice.size(),
           "a slice lies within its key");
} catch (const Error& error) {
    expect(error == std::errc::invalid_argument || error == std::errc::result_out_of_range, "the cause is the input");
}
