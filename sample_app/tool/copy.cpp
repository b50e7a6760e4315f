#include "copy.hpp"

#include "new_file.hpp"
#include "program.hpp"
#include "quantities.hpp"
#include "text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iostream>

namespace tool {
namespace {

constexpr std::string_view ok_answer = "ok";
constexpr std::size_t max_name_size = 255;

// The sender fills these slots in turn, so that it reads the file while the receiver fetches earlier pieces.
constexpr std::size_t slot_size = 512 << 10;
constexpr std::size_t slot_count = 4;

std::string format_checksum(const Crc32c& checksum) {
    return fmt::format("{:08x}", checksum.value());
}

double seconds_since(std::uint64_t began_ns) {
    // The result is a divisor, so it is never zero.
    return static_cast<double>(uv_hrtime() - began_ns + 1) / 1e9;
}

std::string format_rate(std::uint64_t bytes, double seconds) {
    return format_size(static_cast<double>(bytes) / seconds) + "/s";
}

std::string describe_time_and_rate(std::uint64_t bytes, std::uint64_t began_ns) {
    const double seconds = seconds_since(began_ns);
    return fmt::format("in {:.3f} s at {}", seconds, format_rate(bytes, seconds));
}

class ProgressBar {
public:
    ProgressBar(bool is_shown, std::uint64_t total_bytes) : is_shown_(is_shown), total_bytes_(total_bytes) {}
    ProgressBar(const ProgressBar&) = delete;

    ~ProgressBar() {
        if (drawn_at_ns_ != 0) std::cerr << '\n';
    }

    void update(std::uint64_t bytes_done) {
        if (!is_shown_) return;
        const std::uint64_t now_ns = uv_hrtime();
        const bool is_complete = bytes_done >= total_bytes_;
        if (!is_complete && now_ns - drawn_at_ns_ < redraw_interval_ns) return;
        drawn_at_ns_ = now_ns;

        const auto percent = static_cast<std::size_t>(is_complete ? 100 : bytes_done * 100 / total_bytes_);
        const std::string bar(percent * width / 100, '#');
        const std::string rate = format_rate(bytes_done, seconds_since(began_ns_));
        std::cerr << fmt::format("\r[{:{}}] {}% {}   ", bar, width, percent, rate);
    }

private:
    static constexpr std::uint64_t redraw_interval_ns = 100'000'000;
    static constexpr std::size_t width = 25;

    bool is_shown_;
    std::uint64_t total_bytes_;
    std::uint64_t began_ns_ = uv_hrtime();
    std::uint64_t drawn_at_ns_ = 0;
};

void throw_unless_ok(const Buffer& answer) {
    if (answer.text() == ok_answer) return;
    throw Error(std::errc::io_error, "the receiver says: " + printable(answer.text()));
}

bool is_forbidden_in_name(unsigned char letter) {
#ifdef _WIN32
    if (letter == ':') return true;
#endif
    return letter < ' ' || letter == 0x7f || letter == '/' || letter == '\\';
}

void check_name_size(std::string_view name) {
    if (name.size() <= max_name_size) return;
    throw Error(std::errc::filename_too_long,
                fmt::format("the name is too long: it has {} bytes, and may have {}", name.size(), max_name_size));
}

/// A name must not lead out of the folder, on any system.
void check_name(std::string_view name) {
    check_name_size(name);
    const bool has_only_dots_and_spaces = name.find_first_not_of(". ") == std::string_view::npos;
    if (has_only_dots_and_spaces || std::ranges::any_of(name, is_forbidden_in_name)) {
        throw Error(std::errc::permission_denied,
                    in_quotes(printable(name)) +
                        " is not a plain file name on every system: give the copy another NAME");
    }
}

/// The sender's first message.
struct Offer {
    std::uint64_t size = 0;
    FileMode mode = 0;
    std::string name;
};

/// Takes a number and the space behind it off the front of `text`. False if they are not there.
template <class Number> bool take_number(std::string_view& text, Number& number, int base) {
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    if (failure != std::errc() || !text.starts_with(' ')) return false;
    text.remove_prefix(1);
    return true;
}

Offer parse_offer(std::string_view text) {
    const auto refusal = [](std::string_view cause) { return Error(std::errc::protocol_error, std::string(cause)); };
    Offer offer;
    if (!take_number(text, offer.size, 10)) throw refusal("the file's size is no decimal number");
    if (!take_number(text, offer.mode, 8)) throw refusal("the file's mode is no octal number");
    offer.name = text;
    check_name(offer.name);
    return offer;
}

/// Returns once the receiver is ready for the file's bytes.
coro::Task<> offer_file(coro::Endpoint receiver, Offer offer) {
    // The receiver could not say so of a name that no message holds.
    check_name_size(offer.name);
    const std::string text = fmt::format("{} {:03o} {}", offer.size, offer.mode, offer.name);
    co_await receiver.send(text);
    throw_unless_ok(co_await receiver.recv());
}

coro::Task<> store_file(coro::Endpoint sender, CopyTarget target, Buffer first_message) {
    const Offer offer = parse_offer(first_message.text());
    const std::uint64_t began_ns = uv_hrtime();
    NewFile file({target.folder, offer.name, offer.mode & permission_bits, target.may_replace});
    co_await sender.send(ok_answer);

    Crc32c checksum;
    std::uint64_t bytes_left = offer.size;
    while (bytes_left > 0) {
        const RemoteKey slot = RemoteKey::from_bytes(co_await sender.recv());
        if (slot.size() > std::min<std::uint64_t>(bytes_left, slot_size)) {
            throw Error(std::errc::protocol_error, "a piece is too long");
        }
        const Buffer piece = co_await sender.read(slot);
        co_await sender.send(ok_answer);
        checksum.add(piece.bytes());
        file.write(piece.bytes());
        bytes_left -= piece.size();
    }

    const Buffer senders_checksum = co_await sender.recv();
    if (senders_checksum.text() != format_checksum(checksum)) {
        throw Error(std::errc::bad_message, offer.name + " has arrived with a wrong checksum");
    }
    file.commit();
    std::cout << "received " << printable(offer.name) << ": " << offer.size << " bytes over "
              << to_string(sender.transport()) << describe_path(sender) << ", CRC32C " << format_checksum(checksum)
              << ", " << describe_time_and_rate(offer.size, began_ns) << std::endl;
}

/// If the send fails, so does the next `recv` or `closed`, and that reports the failure.
void send_without_waiting(const Endpoint& peer, Payload message) {
    peer.send(std::move(message), [](const Error&) {});
}

/// Has the receiver read the whole file from the slots.
coro::Task<> send_pieces(Session& session, coro::Endpoint receiver, SourceFile& file, bool shows_progress) {
    std::vector<std::byte> slots(slot_size * slot_count);
    const Region region = session.expose(slots, Access::read);
    const RemoteKey key = region.key(receiver);

    const std::uint64_t size = file.size();
    ProgressBar progress(shows_progress, size);
    std::uint64_t bytes_offered = 0;
    std::uint64_t bytes_fetched = 0;
    while (bytes_fetched < size) {
        while (bytes_offered < size && bytes_offered - bytes_fetched < slots.size()) {
            const std::size_t slot_start = bytes_offered % slots.size();
            const std::size_t piece_size = std::min<std::uint64_t>(slot_size, size - bytes_offered);
            const std::span piece = std::span(slots).subspan(slot_start, piece_size);
            file.read(piece);
            send_without_waiting(receiver, key.slice(slot_start, piece_size).to_bytes());
            bytes_offered += piece_size;
        }
        throw_unless_ok(co_await receiver.recv());
        bytes_fetched = std::min(bytes_fetched + slot_size, size);
        progress.update(bytes_fetched);
    }
}

} // namespace

coro::Task<> send_file(Session& session, coro::Endpoint receiver, SourceFile& file, std::string name,
                       bool shows_progress) {
    const std::uint64_t began_ns = uv_hrtime();
    const Offer offer{file.size(), file.mode(), name};
    co_await offer_file(receiver, offer);

    co_await send_pieces(session, receiver, file, shows_progress);
    while (!file.is_verified()) {
        // The loop runs between the parts, so that a signal is noticed.
        co_await coro::sleep(session, 1ms);
        file.verify_next_part();
    }
    const std::string checksum = format_checksum(file.checksum());
    send_without_waiting(receiver, checksum);
    throw_unless_ok(co_await receiver.recv());
    std::cout << "sent " << printable(name) << ": " << file.size() << " bytes over " << to_string(receiver.transport())
              << describe_path(receiver) << ", CRC32C " << checksum << ", "
              << describe_time_and_rate(file.size(), began_ns) << std::endl;
}

coro::Task<> receive_file(coro::Endpoint sender, CopyTarget target) {
    Buffer offer = co_await sender.recv();
    std::string answer(ok_answer);
    try {
        co_await store_file(sender, target, std::move(offer));
    } catch (const Error& error) {
        answer = error.message();
        warn(sender.peer_address() + ": " + answer);
    }
    send_without_waiting(sender, answer);
    sender.close();
    try {
        co_await sender.closed();
    } catch (const Error&) {
        // The outcome has been printed here, and a sender that misses the answer fails by itself.
    }
}

} // namespace tool
