#include "transport/shm/shm_move.hpp"

#include "loop/process_memory.hpp"
#include "transport/shm/start_move.hpp"

namespace uvrdma::detail::shm {

bool begins_with_token(std::string_view packet, const Invitation::Token& token) {
    return is_same_in_constant_time(slice_of(as_bytes(packet), 0, token.size()), token);
}

std::unique_ptr<Move> start_move(const Move::Parts& parts) {
    return parts.is_client ? start_as_client(parts) : start_as_server(parts);
}

std::optional<Move::Result> ShmMove::take_steps() {
    if (!try_to_move()) return std::nullopt;
    EarlyLink& first = parts().first_link;
    return Result{.link = ShmLink::make({parts().loop, *first.link, first, parts().is_client}, std::move(resources_))};
}

bool ShmMove::try_take_turn() {
    if (turn().is_over()) throw Error(std::errc::timed_out, "the move was slow, or too many were under way");
    return turn().try_take();
}

void ShmMove::borrow_for_ring() {
    if (resources_.lease.try_resize(in_whole_pages(resting_size))) return;
    throw Error(std::errc::no_buffer_space,
                "the receive budget has no room for it: raise SessionOptions::receive_budget");
}

std::unique_ptr<Watcher> ShmMove::watch(const LocalSocket& socket) {
    auto watcher = std::make_unique<Watcher>(parts().loop, socket.descriptor(), [this](int, int) { wake(); });
    watcher->watch(UV_READABLE);
    return watcher;
}

} // namespace uvrdma::detail::shm
