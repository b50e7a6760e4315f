#pragma once

#include <memory>
#include <utility>

namespace uvrdma::detail {

/// An owning queue linked through each item's `next`, so that it never allocates and costs nothing when idle.
template <class Item, class Deleter = std::default_delete<Item>> class Fifo {
public:
    using Pointer = std::unique_ptr<Item, Deleter>;

    Fifo() = default;
    Fifo(Fifo&& other) noexcept { append(other); }
    Fifo& operator=(Fifo&&) = delete;
    ~Fifo() { clear(); }

    bool empty() const { return first_ == nullptr; }
    /// Both return null if the queue is empty.
    Item* front() const { return first_; }
    Item* back() const { return first_ ? last_ : nullptr; }

    void push_front(Pointer item) {
        Item* added = item.release();
        added->next = first_;
        first_ = added;
        if (!added->next) last_ = added;
    }

    void push(Pointer item) {
        Item* added = item.release();
        added->next = nullptr;
        link_at_back(added);
        last_ = added;
    }

    /// The queue must not be empty.
    Pointer pop() {
        Item* taken = first_;
        first_ = static_cast<Item*>(taken->next); // it may be a member of a base
        return Pointer(taken);
    }

    /// Moves all of `other` to the back.
    void append(Fifo& other) {
        if (other.empty()) return;
        link_at_back(std::exchange(other.first_, nullptr));
        last_ = other.last_;
    }

    void clear() {
        while (!empty()) pop();
    }

private:
    void link_at_back(Item* item) {
        if (first_) {
            last_->next = item;
        } else {
            first_ = item;
        }
    }

    Item* first_ = nullptr;
    Item* last_ = nullptr;
};

} // namespace uvrdma::detail
