#pragma once

#include <uv.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace test {

enum class Unit { mpa_frame, fpdu, tls_record };
enum class Ending { fin, reset };

constexpr std::size_t record_header_size = 5;

/// One direction of a tapped connection. It cuts the stream into units, and does no I/O.
class Lane {
public:
    /// Puts `bytes` into the stream that the receiver gets.
    void pass(std::string_view bytes);
    /// Ends that stream behind what has been passed.
    void cut(Ending ending);

    /// The bytes of this connection that came before the unit in hand, or so far.
    std::size_t position() const { return position_; }

    /// Gets each unit that the sender sends. If it is empty, they are passed on.
    std::function<void(std::string unit)> on_unit;
    /// How many more bytes the tap reads from the sender.
    std::size_t allowance = SIZE_MAX;

private:
    friend class Tap;

    /// The last of `script` repeats.
    void restart(std::vector<Unit> script);
    void take(std::string_view bytes);
    void take_end();
    bool wants_input() const;

    std::vector<Unit> script_;
    std::size_t unit_count_ = 0;
    std::size_t position_ = 0;
    std::string input_;
    std::string output_;
    bool has_input_ended_ = false;
    std::optional<Ending> ending_;
};

/// A TCP relay on loopback, between a client and a listener of the test. A new client takes the place of the last.
class Tap {
public:
    /// `has_secret` says which units to expect.
    Tap(uv_loop_t& loop, std::uint16_t servers_port, bool has_secret);
    Tap(const Tap&) = delete;
    Tap& operator=(const Tap&) = delete;
    ~Tap();

    /// What the client must call.
    std::string address() const;
    /// Reads and writes what it can. A test calls this once it has changed a lane from outside `on_unit`.
    void pump();
    /// Ends both lanes.
    void hang_up();
    /// The bytes that it has read, on all connections.
    std::size_t bytes_taken() const { return bytes_taken_; }
    /// The socket of this process from which the library sends into `lane`.
    int senders_socket(const Lane& lane) const;

    Lane to_server;
    Lane to_client;

private:
    class Socket;

    void accept();
    void read(const Socket& from, Lane& lane);
    static void write(Lane& lane, std::unique_ptr<Socket>& to);

    uv_loop_t& loop_;
    std::uint16_t servers_port_;
    bool has_secret_;
    std::size_t bytes_taken_ = 0;
    std::vector<char> scratch_;
    std::unique_ptr<Socket> listener_;
    std::unique_ptr<Socket> client_;
    std::unique_ptr<Socket> server_;
};

} // namespace test
