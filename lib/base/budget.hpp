#pragma once

#include "base/forks.hpp"

#include <array>
#include <cstdint>
#include <utility>

namespace uvrdma::detail {

/// What memory is wanted for, which decides how much of a budget it may have.
enum class Need : std::uint8_t {
    essential, ///< It may take all.
    exposed,   ///< The same, for a Region.
    optional,  ///< It only adds speed, but a stalled peer can hold on to it. It gets a quarter of `Budget::left`.
    spare,     ///< It only adds speed, and gives way at once. It gets half.
};

constexpr bool is_essential(Need need) {
    return need == Need::essential || need == Need::exposed;
}

/// Lends memory under a limit: a session's `receive_budget`, or the process's locked memory or address space.
/// Any thread may use it. Two that take the last room at the same moment may both get it.
class Budget {
public:
    /// A part of a budget, until this is destroyed. An empty one may outlive the budget.
    class Lease {
    public:
        Lease(Budget& budget, Need need) : budget_(&budget), need_(need) {}
        Lease(Lease&& other) noexcept
            : budget_(other.budget_), need_(other.need_), size_(std::exchange(other.size_, 0)) {}
        Lease& operator=(Lease&&) = delete;
        ~Lease() { resize(0); }

        const Budget& budget() const { return *budget_; }
        std::size_t size() const { return size_; }
        /// Changes nothing, and returns false, if the budget has no room.
        bool try_resize(std::size_t size);
        /// For less than before, or for memory that the kernel has granted already.
        void resize(std::size_t size);
        void change_need(Need need);

    private:
        Budget* budget_;
        Need need_;
        std::size_t size_ = 0;
    };

    /// Stands for memory that its holder can do without.
    class Surplus {
    public:
        /// `give_way` may be called on any thread. It must not throw, and must not take memory from the budget.
        Surplus(Budget& budget, Callback<void()> give_way);
        Surplus(const Surplus&) = delete;
        Surplus& operator=(const Surplus&) = delete;
        ~Surplus();

        /// Notes that this process has taken some of it, as a daemon does that was forked after this was made.
        void note_taken_here() { forks_.reset(); }

    private:
        friend class Budget;
        Budget& budget_;
        Callback<void()> give_way_;
        ForkDetector forks_;
        Surplus* older_ = nullptr;
    };

    constexpr explicit Budget(std::size_t limit = SIZE_MAX) : limit_(limit) {}

    std::size_t limit() const { return limit_; }
    void set_limit(std::size_t limit) { limit_ = limit; }
    std::size_t used() const;
    std::size_t used(Need need) const { return used_.at(static_cast<std::size_t>(need)); }
    /// What essential memory leaves of the limit.
    std::size_t left() const;
    std::size_t room_for(Need need) const;
    /// Whether essential memory has come so near that optional memory must go back, although it is in use.
    bool is_pressed() const { return used(Need::optional) > left() / 2; }

    /// Has every `Surplus` give way.
    void make_room() noexcept;

private:
    std::size_t optional_share() const { return left() / 4; }

    std::atomic<std::size_t> limit_;
    std::array<std::atomic<std::size_t>, 4> used_{}; ///< For each `Need`.
    Surplus* newest_surplus_ = nullptr;              ///< `fork_mutex` guards this list.
};

/// What the process may register with RDMA devices.
Budget& locked_memory();

} // namespace uvrdma::detail
