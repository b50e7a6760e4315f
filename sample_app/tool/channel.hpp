#pragma once

#include "program.hpp"

namespace tool {

/// Something local that bytes come from or go to. One read and one write may be in progress, during which it
/// keeps itself alive.
class Channel : public std::enable_shared_from_this<Channel> {
public:
    /// No bytes and no error mean the end of file.
    using OnRead = Callback<void(const Error&, std::string_view)>;

    virtual ~Channel() = default;
    virtual void read(OnRead done) = 0;
    virtual void write(Buffer data, Completion done) = 0;
    /// Passes an end of file on, where that can be done.
    virtual void shutdown(Completion done) = 0;
    /// Drops a read that waits. With `failed`, a TCP peer sees a reset, and so no clean end of file.
    /// It also sees one if the channel or the process ends without this call.
    virtual void close(bool failed) = 0;
};

using ChannelPtr = std::shared_ptr<Channel>;

/// stdin (0) or stdout (1), be it a file, a pipe, a socket or a terminal. Throws an Error.
ChannelPtr open_standard_channel(int descriptor);
/// The next caller of a listening socket. Throws an Error.
ChannelPtr accept_tcp(uv_stream_t* listener);
void connect_tcp(const sockaddr* address, const std::string& name, Callback<void(const Error&, ChannelPtr)> done);

} // namespace tool
