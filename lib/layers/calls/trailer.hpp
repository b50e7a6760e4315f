#pragma once

// What ends each message of the calls layer. doc/protocol.md has the format.

#include "base/bytes.hpp"

#include <array>
#include <optional>
#include <system_error>

namespace uvrdma::detail {

struct Trailer {
    enum class Kind : std::uint8_t { request = 1, reply = 2, failure = 3, cancel = 4 };

    static constexpr std::size_t size = 12;
    static constexpr std::size_t id_count = 4096;
    static constexpr std::uint32_t no_timeout = UINT32_MAX;
    static constexpr std::size_t max_failure_text = 1024;
    static constexpr std::uint8_t mark = 0xc1;

    Kind kind;
    std::uint16_t id;
    std::uint32_t number = 0;  ///< The method of a request, or the cause of a failure or a cancel.
    std::uint32_t time_ms = 0; ///< What is left of a request's timeout.

    std::array<std::byte, size> encode() const {
        std::array<std::byte, size> bytes;
        store<std::uint32_t>(bytes.data(), number);
        store<std::uint32_t>(bytes.data() + 4, time_ms);
        store<std::uint16_t>(bytes.data() + 8, id);
        store<std::uint8_t>(bytes.data() + 10, static_cast<std::uint8_t>(kind));
        store<std::uint8_t>(bytes.data() + 11, mark);
        return bytes;
    }

    /// Null unless `message` ends in a well-formed trailer.
    static std::optional<Trailer> decode(Bytes message) {
        if (message.size() < size) return std::nullopt;
        const std::byte* at = message.last(size).data();
        const Trailer trailer{.kind = static_cast<Kind>(load<std::uint8_t>(at + 10)),
                              .id = load<std::uint16_t>(at + 8),
                              .number = load<std::uint32_t>(at),
                              .time_ms = load<std::uint32_t>(at + 4)};
        const bool is_known = trailer.kind >= Kind::request && trailer.kind <= Kind::cancel;
        if (load<std::uint8_t>(at + 11) != mark || !is_known || trailer.id >= id_count) return std::nullopt;
        return trailer;
    }
};

// Each system numbers its errors in its own way. One that cannot be translated becomes `io_error`.
std::uint32_t cause_to_wire(std::errc cause);
std::errc cause_from_wire(std::uint32_t number);

} // namespace uvrdma::detail
