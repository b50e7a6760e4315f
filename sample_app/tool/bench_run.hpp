#pragma once

#include "bench_protocol.hpp"

#include <deque>

namespace tool {

struct BenchSettings {
    std::string address;
    Options options;
    std::chrono::milliseconds time = 1s;
    std::size_t connections = 1;
    std::size_t depth = 0; ///< 0 chooses by size.
};

struct BenchResult {
    BenchCase its_case;
    std::string transport;
    std::uint64_t operations = 0;
    double seconds = 0;
    std::vector<std::uint64_t> round_trips_ns; ///< Sorted. Empty unless latency was measured.
};

/// Measures one case on fresh connections: a fifth of the time to warm up, and then the time itself.
class BenchRun {
public:
    /// A failure finishes the program. `done` may destroy the run.
    BenchRun(Program& program, const BenchSettings& settings, const BenchCase& its_case,
             std::function<void(BenchResult)> done);

private:
    struct Lane {
        Endpoint server;
        RemoteKey key;
        Buffer memory;
        std::uint64_t sent = 0;
        std::uint64_t began_ns = 0;
        std::size_t chains = 0; ///< Of operations that each start the next.
    };

    void open_lane();
    void on_ready();
    void begin_phase(std::chrono::nanoseconds length);
    void step(Lane& lane);
    void send(Lane& lane, Completion done);
    void on_message(Lane& lane, const Buffer& message);
    void on_step_done(Lane& lane, const Error& error);
    void end_phase();
    void on_closed(const Error& error);

    Program& program_;
    const BenchSettings& settings_;
    BenchCase case_;
    std::function<void(BenchResult)> done_;
    std::deque<Lane> lanes_;
    std::size_t depth_;
    std::size_t batch_ = 1; ///< Small sends are copied, so one callback serves many.
    BenchResult result_;
    std::size_t lanes_busy_ = 0;
    std::uint64_t began_ns_ = 0;
    std::uint64_t deadline_ns_ = 0;
    bool is_warm_ = false;
    bool is_over_ = false;
};

} // namespace tool
