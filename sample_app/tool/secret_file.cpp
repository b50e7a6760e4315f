#include "secret_file.hpp"

#include "file.hpp"
#include "text.hpp"

#include <utf8.h>

#include <algorithm>

namespace tool {
namespace {

// It is far more than the library takes, and keeps a mistake such as /dev/urandom from filling the memory.
constexpr std::size_t max_file_size = 64 << 10;

/// What an editor does not show. After the usual blanks come the end-of-file mark of DOS, the no-break space,
/// the zero-width space and the byte-order mark.
constexpr std::u32string_view unseen_characters = U" \t\r\n\x1a\u00a0\u200b\ufeff";

/// The file may be a pipe, so its size is not asked for.
std::string read_contents(const std::string& path) {
    const File file = File::open(path, UV_FS_O_RDONLY);
    std::string contents(max_file_size, '\0');
    std::span<std::byte> room = std::as_writable_bytes(std::span(contents));
    while (const std::size_t size = file.read_some(room)) {
        room = room.subspan(size);
        if (room.empty()) throw UsageError(path + " is far too long for a secret");
    }
    contents.resize(contents.size() - room.size());
    return contents;
}

/// Decodes UTF-16 that begins with its byte-order mark, and else UTF-8. Returns nothing if the bytes are no text.
std::optional<std::u32string> decode(const std::string& bytes) {
    const bool is_big_endian = bytes.starts_with("\xfe\xff");
    const bool is_utf16 = bytes.size() % 2 == 0 && (is_big_endian || bytes.starts_with("\xff\xfe"));
    std::u16string units;
    for (std::size_t index = 0; is_utf16 && index < bytes.size(); index += 2) {
        const auto first = static_cast<unsigned char>(bytes[index]);
        const auto second = static_cast<unsigned char>(bytes[index + 1]);
        units += static_cast<char16_t>(is_big_endian ? first << 8 | second : second << 8 | first);
    }
    try {
        std::u32string text = utf8::utf8to32(is_utf16 ? utf8::utf16to8(units) : bytes);
        if (text.find(U'\0') != std::u32string::npos) return std::nullopt;
        return text;
    } catch (const utf8::exception&) {
        return std::nullopt;
    }
}

/// Joins the lines that are not empty with LF, each without the unseen characters around it.
std::string remove_unseen(std::u32string_view text) {
    std::vector<std::string> lines;
    while (true) {
        const std::size_t start = text.find_first_not_of(unseen_characters);
        if (start == std::u32string_view::npos) return join(lines, "\n");
        text.remove_prefix(start);
        const std::u32string_view line = text.substr(0, text.find_first_of(U"\r\n"));
        const std::u32string seen(line.substr(0, line.find_last_not_of(unseen_characters) + 1));
        lines.push_back(utf8::utf32to8(seen));
        text.remove_prefix(line.size());
    }
}

std::string read_secret(const std::string& path) {
    std::string bytes = read_contents(path);
    if (const auto text = decode(bytes)) return remove_unseen(*text);

    // Random bytes are hardly ever zero, but every other byte of a wide encoding is.
    const auto zeros = static_cast<std::size_t>(std::ranges::count(bytes, '\0'));
    if (zeros > bytes.size() / 3) {
        throw UsageError(path + " is full of zero bytes, like UTF-32, or UTF-16 without its mark: save it as UTF-8");
    }
    // In raw bytes, what looks like a blank is a part of the secret.
    if (bytes.ends_with("\r\n")) {
        bytes.resize(bytes.size() - 2);
    } else if (bytes.ends_with('\n')) {
        bytes.pop_back();
    }
    return bytes;
}

} // namespace

Flag secret_file_flag(std::optional<std::string>& secret) {
    return {"secret-file", "FILE", "talk only to peers that have this file's secret, and encrypt TCP connections",
            [&secret](const std::string& path) {
                try {
                    secret = read_secret(path);
                } catch (const Error& error) {
                    throw UsageError(error.message());
                }
            }};
}

} // namespace tool
