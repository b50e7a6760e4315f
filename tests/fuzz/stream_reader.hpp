#pragma once

#include "transport/iwarp/deframer.hpp"
#include "transport/iwarp/sender.hpp"

#include <string>
#include <vector>

namespace test {

/// The software transport's receiving path with no socket, and with two reads outstanding.
/// Real keys are random, so a stream names them by the numbers below, with offsets from 0.
class StreamReader final : private uvrdma::detail::LinkEvents {
public:
    static constexpr std::uint32_t writable_key = 1;
    static constexpr std::uint32_t readable_key = 2;
    static constexpr std::uint32_t sink_key = 3;
    static constexpr std::size_t region_size = 300;
    static constexpr std::size_t read_size = 100;
    static constexpr std::size_t receive_size = 1000;

    struct Settings {
        bool crc = false; ///< A CRC field of zero is filled in.
        unsigned ready_signal = 0;
    };

    struct Result {
        std::vector<std::string> messages;
        std::vector<std::string> reads;
        std::string writable;
        std::string responses;
        std::string error;
        bool guards_are_intact = false;

        bool operator==(const Result&) const = default;
    };

    explicit StreamReader(const Settings& settings);
    /// With a seed other than 0, the stream comes in random pieces, some of them straight to their target.
    Result read(std::string stream, std::uint64_t seed);

private:
    using Bytes = uvrdma::detail::Bytes;
    using MutableBytes = uvrdma::detail::MutableBytes;

    void fill_in_keys(MutableBytes stream) const;
    void feed(Bytes stream, std::uint64_t seed);
    void terminate(const uvrdma::Error& error, uvrdma::detail::iwarp::Fault fault);
    std::string take_output();

    void on_established(Bytes /*private_data*/) override { result_.messages.emplace_back("ready"); }
    bool on_receive(Bytes bytes, std::size_t placed) override;
    MutableBytes direct_target(Bytes start, std::size_t size) override;
    void on_complete(uvrdma::detail::WorkPtr work) override;
    void on_end(const uvrdma::Error& /*error*/) override {}

    Result result_;
    std::vector<std::byte> memory_; ///< The writable region lies in its middle, and the readable one before that.
    std::vector<std::byte> direct_target_;
    std::array<std::vector<std::byte>, 2> sinks_;
    uvrdma::detail::KeyTable stags_;
    std::array<uvrdma::detail::RegistrationPtr, 2> regions_;
    uvrdma::detail::Responder responder_;
    uvrdma::detail::iwarp::Sender sender_;
    uvrdma::detail::iwarp::Placement placement_;
    uvrdma::detail::iwarp::Deframer deframer_;
};

} // namespace test
