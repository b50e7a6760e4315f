#pragma once

#include "base/block.hpp"
#include "transport/responder.hpp"
#include "transport/shm/ring_reader.hpp"

namespace uvrdma::detail::shm {

/// Acts on the peer's records. Only payload goes straight from the ring to its place: whatever is interpreted, here
/// or by the link's owner, is first copied out.
class RecordReceiver {
public:
    using Record = RingReader::Record;

    explicit RecordReceiver(Responder& responder) : responder_(responder) {}

    /// Returns whether the link's owner would like to run. Throws Denied, or another Error.
    bool take(const Record& record) {
        if (!is_small_message(record) || !is_between_messages()) return take_other(record);
        std::array<std::byte, max_small_size> copy;
        copy_out(copy.data(), record.body);
        return responder_.events().on_receive(Bytes(copy).first(record.body.size()), 0);
    }

    bool is_between_messages() const { return missing_.empty(); }
    static bool is_small_message(const Record& record) {
        return record.type == RecordType::message && record.argument == record.body.size() &&
               record.argument <= max_small_size;
    }

private:
    static constexpr std::size_t max_small_size = 512;

    bool take_other(const Record& record);
    bool begin_message(const Record& record);
    bool continue_message(Bytes bytes);
    void take_write(const Record& record);
    void take_read(const Record& record);
    void take_atomic(const Record& record);
    void take_answer(Bytes bytes);

    Responder& responder_;

    // The message that is arriving.
    std::array<std::byte, 16> start_{};
    BlockPtr assembly_;      ///< Holds all of it, unless the owner has a place for what follows its start.
    Bytes unplaced_;         ///< What `on_receive` will be given.
    std::size_t placed_ = 0; ///< How much more goes to the owner's place.
    MutableBytes missing_;   ///< Where its next bytes go.
};

} // namespace uvrdma::detail::shm
