#include "base/crc32c.hpp"

#ifndef _WIN32
#include <isa-l/crc.h>
#endif

namespace uvrdma::detail {
namespace {

#ifdef _WIN32

// MinGW-w64 distributions have no ISA-L. Every processor that runs a current Windows has this instruction.
[[gnu::target("sse4.2")]] std::uint32_t extend(std::uint32_t state, Bytes bytes) {
    std::uint64_t word = 0;
    while (bytes.size() >= sizeof word) {
        std::memcpy(&word, bytes.data(), sizeof word);
        state = static_cast<std::uint32_t>(__builtin_ia32_crc32di(state, word));
        bytes = bytes.subspan(sizeof word);
    }
    for (const std::byte byte : bytes) state = __builtin_ia32_crc32qi(state, static_cast<unsigned char>(byte));
    return state;
}

#else

std::uint32_t extend(std::uint32_t state, Bytes bytes) {
    // ISA-L picks the CPU's instructions at run time. It only reads, but its declaration lacks the const.
    auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    return crc32_iscsi(data, static_cast<int>(bytes.size()), state);
}

#endif

} // namespace

Crc32c& Crc32c::add(Bytes bytes) {
    if (!bytes.empty()) state_ = extend(state_, bytes);
    return *this;
}

std::array<std::byte, 4> Crc32c::field() const {
    std::array<std::byte, 4> bytes{};
    store<std::uint32_t>(bytes.data(), __builtin_bswap32(value()));
    return bytes;
}

} // namespace uvrdma::detail
