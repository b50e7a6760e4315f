#pragma once

#include <uvrdma/export.hpp>

#include <cstddef>
#include <iosfwd>
#include <span>
#include <string_view>
#include <utility>

namespace uvrdma {

namespace detail {
struct Block;
} // namespace detail

/// Bytes that the holder owns: a message, the result of a read, or memory from `Session::allocate`.
/// You may keep it for any time, even past its session, and use and destroy it on any thread.
class UVRDMA_API Buffer {
public:
    /// An empty buffer.
    Buffer() noexcept = default;
    /// Takes the bytes, and leaves `other` empty.
    Buffer(Buffer&& other) noexcept
        : bytes_(std::exchange(other.bytes_, {})), block_(std::exchange(other.block_, nullptr)) {}
    /// Frees its own bytes, and takes those of `other`.
    Buffer& operator=(Buffer&& other) noexcept {
        Buffer taken(std::move(other));
        std::swap(bytes_, taken.bytes_);
        std::swap(block_, taken.block_);
        return *this;
    }
    ~Buffer() {
        if (block_) release();
    }

    /// The first byte, aligned for any standard type.
    std::byte* data() noexcept { return bytes_.data(); }
    /// The first byte, read-only.
    const std::byte* data() const noexcept { return bytes_.data(); }
    /// The number of bytes.
    std::size_t size() const noexcept { return bytes_.size(); }
    /// Whether there are no bytes.
    bool empty() const noexcept { return bytes_.empty(); }

    /// Keeps only the first `size` bytes, if there are more. It neither moves them nor frees memory.
    void truncate(std::size_t size) noexcept {
        if (size < bytes_.size()) bytes_ = bytes_.first(size);
    }

    /// The contents, valid while the buffer lives. Moving the buffer does not move them.
    std::span<std::byte> bytes() noexcept { return bytes_; }
    /// The contents, read-only.
    std::span<const std::byte> bytes() const noexcept { return bytes_; }
    /// The contents as characters, with no terminating zero.
    std::string_view text() const noexcept { return {reinterpret_cast<const char*>(data()), size()}; }

    /// The start of the range of bytes.
    std::byte* begin() noexcept { return data(); }
    /// The end of the range of bytes.
    std::byte* end() noexcept { return data() + size(); }
    /// The start, read-only.
    const std::byte* begin() const noexcept { return data(); }
    /// The end, read-only.
    const std::byte* end() const noexcept { return data() + size(); }

private:
    friend struct detail::Internals;
    void release() noexcept;

    std::span<std::byte> bytes_;
    detail::Block* block_ = nullptr;
};

/// Prints the buffer's `text()`.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Buffer& buffer) {
    return out << buffer.text();
}

} // namespace uvrdma
