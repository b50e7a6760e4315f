#include "copy.hpp"

#include "base/crc32c.hpp"
#include "base/errors.hpp"
#include "quantities.hpp"

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace tool {
namespace {

constexpr std::string_view greeting = "cp1 ";
constexpr std::string_view agreed = "ok";
constexpr std::string_view mode_prefix = "mode ";
constexpr std::string_view keeps_modes = "modes";
constexpr FileMode readable_by_others = 0044;
constexpr std::size_t slot_size = 512 << 10;
constexpr std::size_t slot_count = 4;

std::string in_hex(const detail::Crc32c& checksum) {
    std::ostringstream text;
    text << std::hex << std::setw(8) << std::setfill('0') << checksum.value();
    return text.str();
}

std::string in_octal(FileMode mode) {
    std::ostringstream text;
    text << std::oct << std::setw(3) << std::setfill('0') << mode;
    return text.str();
}

class ProgressBar {
public:
    ProgressBar(bool is_shown, std::uint64_t total) : is_shown_(is_shown), total_(total) {}
    ProgressBar(const ProgressBar&) = delete;
    ~ProgressBar() { std::cerr << (shown_at_ != 0 ? "\n" : ""); }

    void show(std::uint64_t done) {
        const std::uint64_t now = uv_hrtime();
        if (!is_shown_ || (now - shown_at_ < 100'000'000 && done < total_)) return;
        shown_at_ = now;
        const auto percent = static_cast<std::size_t>(total_ == 0 ? 100 : done * 100 / total_);
        const double rate = static_cast<double>(done) * 1e9 / static_cast<double>(now - began_ + 1);
        std::cerr << "\r[" + std::string(percent / 4, '#') + std::string(25 - percent / 4, ' ') + "] " +
                         std::to_string(percent) + "% " + format_size(rate) + "/s   ";
    }

private:
    bool is_shown_;
    std::uint64_t total_;
    std::uint64_t began_ = uv_hrtime();
    std::uint64_t shown_at_ = 0;
};

void expect_agreement(const Buffer& answer) {
    if (answer.text() != agreed)
        throw Error(std::errc::io_error, "the receiver says: " + detail::printable(answer.text()));
}

/// A name must not lead out of the folder, on any system.
void check_name(std::string_view name) {
    const auto is_special = [](unsigned char letter) {
        return letter < ' ' || letter == 0x7f || letter == '/' || letter == '\\';
    };
    bool is_bad = name.find_first_not_of(". ") == std::string_view::npos || name.size() > 255 ||
                  std::ranges::any_of(name, is_special);
#ifdef _WIN32
    is_bad = is_bad || name.find(':') != std::string_view::npos;
#endif
    if (is_bad)
        throw Error(std::errc::permission_denied,
                    "\"" + detail::printable(name.substr(0, 255)) + "\" is not a plain file name");
}

std::pair<std::uint64_t, std::string> parse_offer(std::string_view offer) {
    std::uint64_t size = 0;
    const bool is_greeted = offer.starts_with(greeting);
    if (is_greeted) offer.remove_prefix(greeting.size());
    const auto [end, failure] = std::from_chars(offer.data(), offer.data() + offer.size(), size);
    offer.remove_prefix(static_cast<std::size_t>(end - offer.data()));
    if (!is_greeted || failure != std::errc() || !offer.starts_with(' '))
        throw Error(std::errc::protocol_error, "the peer is no uvrdma cp");
    check_name(offer.substr(1));
    return {size, std::string(offer.substr(1))};
}

/// The first release sends no mode. What follows the digits is left for later releases.
FileMode parse_mode(std::string_view private_data) {
    if (!private_data.starts_with(mode_prefix)) return read_write_for_all;
    private_data.remove_prefix(mode_prefix.size());
    FileMode mode = 0;
    if (std::from_chars(private_data.data(), private_data.data() + private_data.size(), mode, 8).ec != std::errc()) {
        throw Error(std::errc::protocol_error, "the file's mode is no octal number");
    }
    return mode;
}

void warn_if_privacy_is_lost(const coro::Endpoint& receiver, FileMode mode, const std::string& name) {
    if ((mode & readable_by_others) == readable_by_others || receiver.private_data().starts_with(keeps_modes)) return;
    warn("the receiver cannot keep the mode " + in_octal(mode) + " of " + name +
         ", so others may be able to read the copy: it is too old, or runs on Windows");
}

coro::Task<> store(coro::Endpoint sender, CopyTarget target, Buffer offer) {
    const auto [size, name] = parse_offer(offer.text());
    NewFile file(target.folder, name, parse_mode(sender.private_data()), target.may_replace);
    detail::Crc32c checksum;
    co_await sender.send(agreed);
    for (std::uint64_t left = size; left > 0;) {
        const RemoteKey slot = RemoteKey::from_bytes(co_await sender.recv());
        if (slot.size() > std::min<std::uint64_t>(left, slot_size))
            throw Error(std::errc::protocol_error, "a piece is too long");
        const Buffer piece = co_await sender.read(slot);
        co_await sender.send(agreed);
        checksum.add(piece.bytes());
        file.write(piece.bytes());
        left -= piece.size();
    }
    const Buffer theirs = co_await sender.recv();
    if (theirs.text() != in_hex(checksum))
        throw Error(std::errc::bad_message, name + " has arrived with a wrong checksum");
    file.commit();
    std::cout << "received " << name << ": " << size << " bytes, CRC32C " << in_hex(checksum) << std::endl;
}

} // namespace

std::string senders_private_data(const SourceFile& file) {
    return has_file_modes ? std::string(mode_prefix) + in_octal(file.mode()) : "";
}

std::string receivers_private_data() {
    return std::string(has_file_modes ? keeps_modes : "");
}

coro::Task<> send_file(Session& session, coro::Endpoint receiver, SourceFile& file, std::string name,
                       bool shows_progress) {
    warn_if_privacy_is_lost(receiver, file.mode(), name);
    const std::uint64_t size = file.size();
    const std::string offer = std::string(greeting) + std::to_string(size) + " " + name;
    co_await receiver.send(offer);
    expect_agreement(co_await receiver.recv());

    std::vector<std::byte> slots(slot_size * slot_count);
    const Region region = session.expose(slots, Access::read);
    const RemoteKey key = region.key(receiver);
    detail::Crc32c checksum;
    {
        ProgressBar progress(shows_progress, size);
        for (std::uint64_t offered = 0, taken = 0; taken < size; progress.show(std::min(taken, size))) {
            for (; offered < size && offered - taken < slots.size(); offered += slot_size) {
                const std::size_t start = offered % slots.size();
                const std::span piece =
                    std::span(slots).subspan(start, std::min<std::uint64_t>(slot_size, size - offered));
                file.read(piece);
                checksum.add(piece);
                static_cast<void>(receiver.send(key.slice(start, piece.size()).to_bytes())); // recv hears of a failure
            }
            expect_agreement(co_await receiver.recv());
            taken += slot_size;
        }
    }
    static_cast<void>(receiver.send(in_hex(checksum)));
    expect_agreement(co_await receiver.recv());
    std::cout << "sent " << name << ": " << size << " bytes over " << to_string(receiver.transport()) << ", CRC32C "
              << in_hex(checksum) << std::endl;
}

coro::Task<> receive_file(coro::Endpoint sender, CopyTarget target) {
    Buffer offer = co_await sender.recv();
    std::string answer(agreed);
    try {
        co_await store(sender, target, std::move(offer));
    } catch (const Error& error) {
        warn(sender.peer_address() + ": " + (answer = error.message()));
    }
    co_await sender.send(answer);
    sender.close();
}

} // namespace tool
