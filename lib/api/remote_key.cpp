#include "base/bytes.hpp"
#include "base/errors.hpp"

#include <uvrdma/remote_key.hpp>

// doc/protocol.md has the format.

namespace uvrdma {
namespace {

using namespace detail;

constexpr std::uint16_t magic = 0x726b; // "rk"
constexpr std::uint8_t version = 1;
constexpr std::size_t encoded_size = 24;

[[noreturn]] void refuse(const std::string& why) {
    throw Error(std::errc::invalid_argument, "not a remote key: " + why);
}

} // namespace

RemoteKey RemoteKey::from_bytes(std::span<const std::byte> bytes) {
    const std::byte* at = bytes.data();
    if (bytes.size() != encoded_size) refuse("it has " + std::to_string(bytes.size()) + " bytes, not 24");
    if (load<std::uint16_t>(at) != magic) refuse("it does not begin with \"rk\"");
    if (const auto found = load<std::uint8_t>(at + 2); found != version) {
        refuse("its version is " + std::to_string(found) + ", and this release reads version 1");
    }
    // Rights that a later release adds are of no use here, and no harm.
    const auto access = static_cast<std::uint8_t>(load<std::uint8_t>(at + 3) & 3);
    if (access == 0) refuse("it allows neither reading nor writing");
    return {load<std::uint64_t>(at + 8), load<std::uint32_t>(at + 4), load<std::uint64_t>(at + 16),
            static_cast<Access>(access)};
}

std::array<std::byte, encoded_size> RemoteKey::to_bytes() const noexcept {
    std::array<std::byte, encoded_size> bytes{};
    std::byte* at = bytes.data();
    store<std::uint16_t>(at, magic);
    store<std::uint8_t>(at + 2, version);
    store<std::uint8_t>(at + 3, static_cast<std::uint8_t>(access_));
    store<std::uint32_t>(at + 4, rkey_);
    store<std::uint64_t>(at + 8, address_);
    store<std::uint64_t>(at + 16, size_);
    return bytes;
}

RemoteKey RemoteKey::slice(std::uint64_t offset, std::uint64_t size) const {
    if (offset > size_ || size > size_ - offset) {
        throw Error(std::errc::result_out_of_range, "a slice of " + describe_size(size) + " at offset " +
                                                        std::to_string(offset) + " does not fit a key to " +
                                                        describe_size(size_));
    }
    return {address_ + offset, rkey_, size, access_};
}

} // namespace uvrdma
