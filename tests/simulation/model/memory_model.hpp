#pragma once

#include "support/data.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace test {

/// The memory that one side exposes, and what the peer's operations must leave in it. It begins with a few words that
/// change again and again. Behind them, each write has a part to itself.
class MemoryModel {
public:
    static constexpr std::size_t word_count = 2;
    static constexpr std::size_t word_size = sizeof(std::uint64_t);

    struct Word {
        std::uint64_t value = 0;      ///< After all that the peer has started.
        std::size_t open_atomics = 0; ///< A write could overtake these.
    };

    struct Write {
        std::size_t offset;
        std::size_t size;
        std::uint64_t seed; ///< Of its pattern.
    };

    explicit MemoryModel(std::size_t size) : bytes_(word_count * word_size + size) {}

    std::span<std::byte> bytes() { return bytes_; }
    Word& word(std::size_t index) { return words_.at(index); }
    const std::vector<Write>& writes() const { return writes_; }

    /// It is shorter than `size` if the memory is nearly used up.
    Write plan_write(std::size_t size) const {
        const std::size_t offset =
            writes_.empty() ? word_count * word_size : writes_.back().offset + writes_.back().size;
        return {offset, std::min(size, bytes_.size() - offset), first_seed + writes_.size()};
    }
    void add(const Write& write) { writes_.push_back(write); }

    /// Whether the first `count` writes are in place.
    bool has_writes(std::size_t count) {
        for (; seen_ < count; ++seen_) {
            const Write& write = writes_.at(seen_);
            if (!is_pattern(bytes().subspan(write.offset, write.size), write.seed)) return false;
        }
        return true;
    }

private:
    static constexpr std::uint64_t first_seed = 1'000'000;

    std::vector<std::byte> bytes_;
    std::array<Word, word_count> words_{};
    std::vector<Write> writes_;
    std::size_t seen_ = 0;
};

} // namespace test
