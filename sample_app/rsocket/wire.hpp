#pragma once

// The formats of rsockets, rdma-core's byte streams.
//
// A receiver offers buffers to its peer, by writing their keys into the peer's target list. The peer writes its bytes
// into those buffers in turn, and follows each write with a message that gives the size. Each such message costs one
// credit, because it uses one of the receiver's receives.

#include <uvrdma/uvrdma.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace rsocket {

/// An entry of a target list, which names one buffer. A size of 0 marks a vacant entry.
struct Target {
    std::uint64_t address = 0;
    std::uint32_t rkey = 0;
    std::uint32_t size = 0;
};

Target target_of(const uvrdma::RemoteKey& buffer);
uvrdma::RemoteKey key_of(const Target& target);

/// The private data of either side.
struct Greeting {
    std::uint16_t credits = 0;      ///< How many data messages the other side may send at first.
    uvrdma::RemoteKey target_list;  ///< Where the other side is to offer its buffers.
    uvrdma::RemoteKey first_buffer; ///< It stands for entry 0 of the other side's target list.

    bool operator==(const Greeting&) const = default;
};

std::string encode_greeting(const Greeting& greeting);
/// Throws `uvrdma::Error` unless a stream can begin with it.
Greeting decode_greeting(std::string_view private_data);

enum class Kind : std::uint32_t {
    data = 0,    ///< The value is the number of bytes that were written.
    credits = 4, ///< The value is the count of data messages at which to stop, modulo 65,536.
    control = 7, ///< The value is one of those below.
};

constexpr std::uint32_t disconnect = 0; ///< The sender will neither write nor read.
constexpr std::uint32_t half_close = 2; ///< The sender will not write.

struct Message {
    Kind kind;
    std::uint32_t value; ///< It has 29 bits.
};

std::uint32_t encode_message(const Message& message);
Message decode_message(std::uint32_t number);

/// The error for a peer that `misdeed`, such as "sent data after its end".
uvrdma::Error violation(const std::string& misdeed);

} // namespace rsocket
