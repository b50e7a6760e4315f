#pragma once

#include "transport/move.hpp"

namespace uvrdma::detail::shm {

#ifdef _WIN32
constexpr bool is_built = false;
constexpr StartMove start_move = nullptr;
#else
constexpr bool is_built = true;
/// Starts to move a connection to shared memory. The first link must have `LinkFacts::may_move`.
std::unique_ptr<Move> start_move(const Move::Parts& parts);
#endif

} // namespace uvrdma::detail::shm
