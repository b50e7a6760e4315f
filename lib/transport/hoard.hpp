#pragma once

#include <uvrdma/callback.hpp>

#include <list>

namespace uvrdma::detail {

/// Stands for memory that is kept locked only for speed. The limit on locked memory is the whole process's, so such
/// memory gives way to any session that cannot do without.
class Hoard {
public:
    /// `give_way` may be called on any thread. It must not throw, and must not register memory.
    explicit Hoard(Callback<void()> give_way);
    Hoard(const Hoard&) = delete;
    Hoard& operator=(const Hoard&) = delete;
    ~Hoard();

    static void make_all_give_way() noexcept;

private:
    Callback<void()> give_way_;
    int process_;
    std::list<Hoard*>::iterator place_;
};

} // namespace uvrdma::detail
