#pragma once

#include "endpoint/transfers.hpp"
#include "protocol/credits.hpp"

namespace uvrdma::detail {

/// Turns records into whole messages, and holds them until the user takes them. What waits here has taken the
/// peer's window; only the large message that is next to be delivered has its full memory.
///
/// Calls throw an Error if the peer broke the rules, or if there is no memory.
class Inbox {
public:
    Inbox(protocol::Grants& window, Transfers& transfers, std::uint64_t max_message_size)
        : window_(window), transfers_(transfers), max_message_size_(max_message_size) {}

    /// Whether the user takes messages now.
    void set_wanted(bool wanted) { is_wanted_ = wanted && !is_discarding_; }
    /// Drops what waits and all that follows, and still returns its credit.
    void discard();
    /// The link is gone: nothing more can be fetched.
    void stop() { is_link_gone_ = true; }

    /// Takes a message, begin, fragment or offer.
    void add(const protocol::Record& record) {
        if (record.type != protocol::RecordType::message || !try_add_message(record.body)) check_and_add(record);
    }
    /// Its short cut for a message. False, with nothing changed, if it needs a closer look.
    bool try_add_message(Bytes message) {
        if (bytes_to_come_ != 0 || is_discarding_ || message.size() > max_message_size_) return false;
        BlockPtr block = copy_to_block(message);
        if (!block || !window_.use(protocol::window_cost(message.size()))) return false;
        block->tag = static_cast<std::uint8_t>(protocol::RecordType::message);
        waiting_.push(std::move(block));
        return true;
    }
    /// Where the next fragment, of `size` bytes, may be put directly; or nothing.
    MutableBytes direct_target(std::size_t size);
    void add_placed(std::size_t size);
    void on_fetched();

    /// The next message, if it is whole and wanted.
    BlockPtr take_message() {
        BlockPtr message = take_small_message();
        return message ? std::move(message) : assemble_next_message();
    }
    /// Its short cut, for a message that came whole in one record.
    BlockPtr take_small_message() {
        const Block* first = waiting_.front();
        if (!first || !is_wanted_ || assembly_ || !is_whole(*first)) return nullptr;
        window_.release(protocol::window_cost(first->size));
        return waiting_.pop();
    }
    /// Whether `take_message` has something to do.
    bool can_advance() const;

    bool is_empty() const { return waiting_.empty() && (!assembly_ || is_discarding_); }
    bool is_between_messages() const { return bytes_to_come_ == 0 && offers_open_ == 0; }
    /// The memory that waiting messages take.
    std::size_t unread_bytes() const { return window_.in_use() + (assembly_ ? assembly_->size : 0); }

    /// How many offers the peer has yet to hear are taken.
    std::uint32_t offers_taken() const { return offers_taken_; }
    void clear_offers_taken() { offers_taken_ = 0; }

private:
    static bool is_whole(const Block& block) {
        return block.tag == static_cast<std::uint8_t>(protocol::RecordType::message);
    }

    void check_and_add(const protocol::Record& record);
    BlockPtr assemble_next_message();
    void use_window(std::size_t body_size);
    void check(const protocol::Record& record);
    void check_start_of_message(const protocol::Record& record);
    void check_piece(std::uint64_t size);
    bool can_apply(protocol::RecordType type) const;
    void apply(const protocol::Record& record);
    void drop(const protocol::Record& record);
    void keep_for_later(const protocol::Record& record);
    bool is_assembled() const { return assembly_ && bytes_assembled_ == assembly_->size && open_fetches_ == 0; }

    protocol::Grants& window_;
    Transfers& transfers_;
    std::uint64_t max_message_size_;
    Fifo<Block, BlockDeleter> waiting_; ///< Record bodies, tagged with their type.
    BlockPtr assembly_;                 ///< The large message that is being put together.
    std::size_t bytes_assembled_ = 0;   ///< Bytes of the assembly that are there or being fetched.
    std::uint64_t bytes_to_come_ = 0;   ///< Bytes of the latest large message that no record has covered yet.
    std::uint32_t offers_open_ = 0;
    std::uint32_t open_fetches_ = 0;
    std::uint32_t offers_dropped_ = 0; ///< They count as taken only after the fetches before them.
    std::uint32_t offers_taken_ = 0;
    bool is_wanted_ = false;
    bool is_discarding_ = false;
    bool is_link_gone_ = false;
};

} // namespace uvrdma::detail
