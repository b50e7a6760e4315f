#pragma once

#include "simulation/moves/operations.hpp"

namespace test {

/// Writes and reads the peer's memory, and changes its words. Each move does nothing until the peer has made its key.
class RemoteMemory {
public:
    RemoteMemory(Side& side, Operations& operations) : side_(side), operations_(operations) {}

    void write();
    void read();
    /// A write, a read or an atomic on one of the words.
    void use_word();

    // Each of these starts `count` operations, each from the callback of the last.
    void use_words_steadily(std::size_t count);
    void write_and_flush_steadily(std::size_t count);
    /// These are refused at once, and so need no network.
    void read_out_of_range_steadily(std::size_t count);

private:
    using Then = std::function<bool(const Error&)>;

    bool has_key() const { return side_.peer->key.has_value(); }
    RemoteKey key_to(std::size_t offset, std::size_t size) const;
    RemoteKey key_to_word(std::size_t index) const;
    MemoryModel& model() const { return side_.peer->memory; }

    void write_parts(const MemoryModel::Write& write, std::optional<std::size_t> notice_size);
    void write_many(const MemoryModel::Write& write);
    void write_word(std::size_t index, Then then);
    void read_word(std::size_t index, Then then);
    void change_word(std::size_t index, Then then);

    Side& side_;
    Operations& operations_;
};

} // namespace test
