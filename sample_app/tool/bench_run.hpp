#pragma once

#include "bench_case.hpp"

#include <deque>

namespace tool {

struct BenchSettings {
    std::string address;
    CommandOptions options;
    std::chrono::milliseconds time = 1s;
    std::size_t connections = 1;
    std::size_t depth = 0; ///< With 0, the size of the operations decides.
};

struct BenchResult {
    BenchCase bench_case;
    std::string transport;
    bool shares_memory = false;
    bool is_encrypted = false;
    std::uint64_t operations = 0;
    double seconds = 0;
    /// These are sorted. There are none unless latency was measured.
    std::vector<std::uint64_t> round_trips_ns;

    double operations_per_second() const { return static_cast<double>(operations) / seconds; }
    double megabytes_per_second() const {
        return operations_per_second() * static_cast<double>(bench_case.total_size()) / 1e6;
    }
    /// The time within which `share` of the round trips ended.
    double quantile_us(double share) const {
        const auto index = static_cast<std::size_t>(share * static_cast<double>(round_trips_ns.size()));
        return static_cast<double>(round_trips_ns[index]) / 1e3;
    }
};

/// Measures one case on fresh connections, in two phases. The first warms up for a fifth of the set time, and the
/// second measures for the whole of it.
class BenchRun {
public:
    /// A failure finishes the program. `done` may destroy the run.
    BenchRun(Program& program, const BenchSettings& settings, const BenchCase& bench_case,
             std::function<void(BenchResult)> done);

private:
    /// One connection. It runs several chains at once, in each of which a finished step starts the next one.
    struct Connection {
        Endpoint server;
        RemoteKey key;
        Buffer memory;
        Buffer header; ///< For gathered messages, whose body is in `memory`.
        Buffer answer; ///< Where the answers to gathered messages arrive.
        std::uint64_t messages_sent = 0;
        std::uint64_t step_began_ns = 0;
        std::size_t running_chains = 0;
    };

    void choose_depth();
    void open_connection();
    Error explain_failure_to_connect(const Error& error, const Endpoint& server) const;
    void start_receiving(Connection& connection);
    void on_connection_ready();
    void prepare_memory(Connection& connection);
    void begin_phase(std::chrono::nanoseconds length);
    void start_step(Connection& connection);
    void start_sends(Connection& connection);
    void start_write(Connection& connection);
    void start_read(Connection& connection);
    void start_verified_read_many(Connection& connection);
    void send_payload(Connection& connection, Completion done);
    Completion make_step_callback(Connection& connection);
    void on_message(Connection& connection, std::span<const std::byte> message);
    void on_echo(Connection& connection, std::span<const std::byte> echo);
    void on_fault_count(std::span<const std::byte> count);
    void on_step_done(Connection& connection, const Error& error);
    void end_phase();
    void on_closed(const Error& error);

    Program& program_;
    const BenchSettings& settings_;
    BenchCase case_;
    std::vector<Segment> segments_;
    std::function<void(BenchResult)> done_;
    std::deque<Connection> connections_;
    std::size_t chains_per_connection_ = 1;
    std::size_t operations_per_step_ = 1;
    BenchResult result_;
    /// How many connections have yet to end the phase or, after the last phase, to close.
    std::size_t connections_awaited_ = 0;
    std::uint64_t began_ns_ = 0;
    std::uint64_t deadline_ns_ = 0;
    bool has_warmed_up_ = false;
    bool is_closing_ = false;
};

} // namespace tool
