#include "transport/iwarp/sealed_stream.hpp"

#include "base/errors.hpp"

#include <cerrno>

namespace uvrdma::detail::iwarp {

std::ptrdiff_t SealedStream::send(Socket& socket, std::span<const Bytes> parts) {
    if (has_unsent()) return send_rest(socket);
    if (const Error error = failure_of([&] { sealed_size_ = seal(parts); })) return -error.code().value();
    const std::ptrdiff_t result = socket.send(as_bytes(records_));
    if (result == std::ssize(records_)) return static_cast<std::ptrdiff_t>(sealed_size_);
    if (result < 0 && result != -EAGAIN) return result;
    unsent_ = records_.substr(static_cast<std::size_t>(std::max<std::ptrdiff_t>(result, 0)));
    sent_since_ = 0;
    return -EAGAIN;
}

std::ptrdiff_t SealedStream::send_rest(Socket& socket) {
    const std::ptrdiff_t result = socket.send(as_bytes(unsent_).subspan(sent_since_));
    if (result < 0) return result;
    sent_since_ += static_cast<std::size_t>(result);
    if (sent_since_ < unsent_.size()) return -EAGAIN;
    std::string().swap(unsent_); // an idle link holds no buffer
    return static_cast<std::ptrdiff_t>(sealed_size_);
}

/// Returns the size of all parts. A record costs more than a copy of its bytes, so all but the last are full.
std::size_t SealedStream::seal(std::span<const Bytes> parts) {
    records_.clear();
    std::array<std::byte, Tls::max_record_data> joined;
    std::size_t joined_size = 0;
    std::size_t total = 0;
    for (Bytes part : parts) {
        total += part.size();
        while (!part.empty()) {
            const Bytes piece = slice_of(part, 0, joined.size() - joined_size);
            part = part.subspan(piece.size());
            if (piece.size() == joined.size()) {
                tls_->seal(piece, records_);
                continue;
            }
            copy_bytes(joined.data() + joined_size, piece);
            joined_size = (joined_size + piece.size()) % joined.size();
            if (joined_size == 0) tls_->seal(joined, records_);
        }
    }
    if (joined_size != 0) tls_->seal(Bytes(joined).first(joined_size), records_);
    return total;
}

void SealedStream::feed(Bytes input, Deframer& deframer) {
    std::array<std::byte, Tls::max_record_data> spare;
    while (true) {
        const MutableBytes target = deframer.target();
        const MutableBytes room = target.empty() ? MutableBytes(spare).first(deframer.lookahead(spare.size())) : target;
        const std::size_t size = tls_->open(input, room);
        if (size == 0) return;
        if (target.empty()) {
            deframer.feed(room.first(size));
        } else {
            deframer.fill(size);
        }
    }
}

} // namespace uvrdma::detail::iwarp
