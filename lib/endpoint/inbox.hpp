#pragma once

#include "endpoint/transfers.hpp"
#include "endpoint/wanted.hpp"
#include "protocol/credits.hpp"

namespace uvrdma::detail {

/// Turns records into whole messages, and holds them until the user takes them. What waits here has taken the
/// peer's window; only the large message that is next to be delivered has its full memory, which the user may lend.
/// On the plain protocol, each message is one record, and immediates may lie between them.
///
/// Calls throw an Error if the peer broke the rules, or if there is no memory.
class Inbox {
public:
    explicit Inbox(Transfers& transfers) : transfers_(transfers) {}

    /// Comes before all other calls.
    void set_limits(protocol::Grants& window, std::uint64_t max_message_size) {
        window_ = &window;
        max_message_size_ = max_message_size;
    }

    const Wanted& wanted() const { return wanted_; }
    void set_wanted(Wanted wanted) {
        wanted_ = wanted;
        if (is_discarding_) wanted_.messages = false;
        wants_buffers_ = wanted_.messages && !wanted_.lends_memory;
    }
    bool is_discarding() const { return is_discarding_; }
    /// Drops what waits and all that follows, and still returns its credit.
    void discard();
    /// The link is gone. Drops the first message that cannot become whole, and all behind it.
    void stop();

    /// Takes a message, begin, fragment or offer.
    void add(const protocol::Record& record);
    /// The same for a message. False, with nothing changed, if it needs the closer look of `add`.
    bool try_add_message(Bytes message, ThreadCache& cache) {
        if (bytes_to_come_ != 0 || is_discarding_ || message.size() > max_message_size_) return false;
        BlockPtr block = make_block(message.size(), cache);
        if (!block || !window_->use(protocol::window_cost(message.size()))) return false;
        block->tag = static_cast<std::uint8_t>(protocol::RecordType::message);
        std::byte* const room = block->data();
        waiting_.push(std::move(block));
        copy_bytes(room, message); // last, so that no value has to outlast the call
        return true;
    }
    void add_immediate(const Immediate& immediate);
    /// Where the next fragment, of `size` bytes, may be put directly; or nothing.
    MutableBytes direct_target(std::size_t size);
    [[gnu::noinline]] void add_placed(std::size_t size);
    void on_fetched();

    /// The next message, if it is whole and wanted.
    BlockPtr take_message() {
        BlockPtr message = take_small_message();
        return message ? std::move(message) : assemble_next_message();
    }
    /// The same for one that came in one record.
    BlockPtr take_small_message() {
        const Block* first = waiting_.front();
        if (!first || !wants_buffers_ || assembly_ || !is_whole(*first)) return nullptr;
        window_->release(protocol::window_cost(first->size));
        return waiting_.pop();
    }
    /// The immediate that is next, if one is and there is no pause.
    std::optional<Immediate> take_immediate();
    /// The size of the next message, if it is wanted and can be given its place now.
    std::optional<std::size_t> size_to_place();
    /// Gives that message memory of its size, unless messages are being discarded. It may be written to until
    /// `take_placed` is true, or the link is gone.
    void place(MutableBytes memory);
    /// Whether that memory holds the message, and it is wanted. It then counts as delivered.
    bool take_placed();
    /// Whether delivering has something to do.
    bool can_advance() const;

    bool is_empty() const { return waiting_.empty() && (!assembly_ || is_discarding_); }
    bool has_one_record() const { return !waiting_.empty() && !waiting_.front()->next; }
    bool is_between_messages() const { return bytes_to_come_ == 0 && offers_open_ == 0; }
    /// The memory that waiting messages take.
    std::size_t unread_bytes() const { return window_->in_use() + (own_assembly_ ? own_assembly_->size : 0); }
    /// How many of the immediates came with a write, and so with no message.
    std::size_t unread_writes() const { return unread_writes_; }

    /// How many offers the peer has yet to hear are taken.
    std::uint32_t offers_taken() const { return offers_taken_; }
    void clear_offers_taken() { offers_taken_ = 0; }

private:
    static bool is_whole(const Block& block) {
        return block.tag == static_cast<std::uint8_t>(protocol::RecordType::message);
    }

    BlockPtr assemble_next_message();
    void apply_waiting();
    void begin_assembly(MutableBytes memory);
    void use_window(std::size_t body_size);
    void check(const protocol::Record& record);
    void check_start_of_message(const protocol::Record& record);
    void check_piece(std::uint64_t size);
    bool can_apply(protocol::RecordType type) const;
    void apply(const protocol::Record& record);
    void drop(const protocol::Record& record);
    void drop_all(Fifo<Block, BlockDeleter>& records);
    void drop_assembly();
    void keep_for_later(const protocol::Record& record);
    bool is_assembled() const { return assembly_ && bytes_assembled_ == assembly_->size() && open_fetches_ == 0; }

    Transfers& transfers_;
    protocol::Grants* window_ = nullptr;
    std::uint64_t max_message_size_ = 0;
    Fifo<Block, BlockDeleter> waiting_;    ///< Record bodies, tagged with their type.
    std::optional<MutableBytes> assembly_; ///< Where the next message is being put together.
    BlockPtr own_assembly_;                ///< Holds that memory, unless the user has lent it.
    std::size_t bytes_assembled_ = 0;      ///< Bytes of the assembly that are there or being fetched.
    std::uint64_t bytes_to_come_ = 0;      ///< Bytes of the latest large message that no record has covered yet.
    std::uint32_t offers_open_ = 0;
    std::uint32_t open_fetches_ = 0;
    std::uint32_t offers_dropped_ = 0; ///< They count as taken only after the fetches before them.
    std::uint32_t offers_taken_ = 0;
    std::size_t unread_writes_ = 0;
    Wanted wanted_;
    bool wants_buffers_ = false; ///< Messages are wanted, and in memory of the library's.
    bool is_discarding_ = false;
    bool is_link_gone_ = false;
};

} // namespace uvrdma::detail
