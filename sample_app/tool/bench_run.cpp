#include "bench_run.hpp"

#include <algorithm>

namespace tool {
namespace {

/// Sends of up to this size are copied. Larger ones borrow the memory.
constexpr std::size_t max_copied_size = 4096;
constexpr std::size_t usual_bytes_in_flight = std::size_t{4} << 20;
/// The server's count of faults has no more digits than this.
constexpr std::size_t max_fault_count_size = 20;

Error damaged_payload_error() {
    return {std::errc::bad_message, "the payload was damaged on its way"};
}

/// An operation that borrows memory needs a callback, even if a later operation reports its failure.
void ignore_result(const Error& /*error*/) {}

} // namespace

BenchRun::BenchRun(Program& program, const BenchSettings& settings, const BenchCase& bench_case,
                   std::function<void(BenchResult)> done)
    : program_(program), settings_(settings), case_(bench_case), segments_(case_.list_segments()),
      done_(std::move(done)) {
    if (!case_.is_latency) choose_depth();
    open_connection();
}

void BenchRun::choose_depth() {
    const bool sends_copies = case_.operation == Operation::send && case_.total_size() <= max_copied_size;
    std::size_t depth = settings_.depth;
    if (depth == 0) {
        const std::size_t max_depth = sends_copies ? 1024 : 128;
        depth = std::clamp<std::size_t>(usual_bytes_in_flight / case_.total_size(), 2, max_depth);
    }
    if (sends_copies && depth > 1) {
        // A copied send needs no callback of its own, so two long bursts keep the connection busy more cheaply.
        chains_per_connection_ = 2;
        operations_per_step_ = depth / 2;
    } else {
        chains_per_connection_ = depth;
    }
}

void BenchRun::open_connection() {
    Options options = settings_.options;
    options.private_data = case_.request().encode();
    const auto on_connect = [this](const Error& failure, const Endpoint& server) {
        if (const Error error = failure ? failure : insist_on(bench_service, server)) {
            program_.finish(explain_failure_to_connect(error, server));
            return;
        }
        server.on_close([this](const Error& cause) { on_closed(cause); });
        Connection& connection = connections_.emplace_back();
        connection.server = server;
        start_receiving(connection);
        // Reads and writes must wait for the server's key.
        if (case_.operation == Operation::send) on_connection_ready();
    };
    program_.session.connect(settings_.address, on_connect, options);
}

Error BenchRun::explain_failure_to_connect(const Error& error, const Endpoint& server) const {
    if (error != Errc::rejected) return error;
    const std::string reason = server.private_data();
    if (reason == unknown_request_rejection) {
        return {Errc::rejected, "the server is another release of uvrdma bench: run one release on both sides"};
    }
    if (reason == memory_limit_rejection) {
        return {Errc::rejected, "connection " + std::to_string(connections_.size() + 1) +
                                    " does not fit the server's memory limit; use fewer connections or a smaller size"};
    }
    return error;
}

void BenchRun::start_receiving(Connection& connection) {
    if (!case_.is_gathered()) {
        connection.server.recv([this, &connection](Buffer message) { on_message(connection, message); });
        return;
    }
    const auto place = [&connection](std::size_t) { return std::optional(connection.answer.bytes()); };
    connection.server.recv_into(place, [this, &connection](const Error& error, std::span<std::byte> message) {
        if (!error) on_message(connection, message);
    });
}

void BenchRun::on_connection_ready() {
    if (connections_.size() < settings_.connections) {
        open_connection();
        return;
    }
    // Only now is it certain that the server takes them all.
    for (Connection& connection : connections_) prepare_memory(connection);
    const auto warm_up_time = std::chrono::nanoseconds(settings_.time) / 5;
    begin_phase(warm_up_time);
}

void BenchRun::prepare_memory(Connection& connection) {
    Session& session = program_.session;
    connection.memory = session.allocate(case_.total_size() - case_.header_size);
    if (case_.is_batch()) {
        // Once each segment is in its place, the server's memory holds payload 0.
        for (const Segment& segment : segments_) {
            fill_payload(connection.memory.bytes().subspan(segment.local, segment.size), 0, segment.remote);
        }
    } else {
        fill_payload(connection.memory.bytes(), 0, case_.header_size);
    }
    if (!case_.is_gathered()) return;
    connection.header = session.allocate(case_.header_size);
    fill_payload(connection.header.bytes(), 0);
    const std::size_t echo_size = case_.is_latency ? case_.total_size() : 0;
    connection.answer = session.allocate(std::max(echo_size, max_fault_count_size));
}

void BenchRun::begin_phase(std::chrono::nanoseconds length) {
    result_.operations = 0;
    result_.round_trips_ns.clear();
    connections_awaited_ = connections_.size();
    began_ns_ = uv_hrtime();
    deadline_ns_ = began_ns_ + static_cast<std::uint64_t>(length.count());
    for (Connection& connection : connections_) {
        connection.step_began_ns = uv_hrtime();
        connection.running_chains = chains_per_connection_;
        for (std::size_t chain = 0; chain < chains_per_connection_; ++chain) start_step(connection);
    }
}

void BenchRun::start_step(Connection& connection) {
    if (case_.operation == Operation::send) {
        start_sends(connection);
    } else if (case_.operation == Operation::write) {
        start_write(connection);
    } else {
        start_read(connection);
    }
}

void BenchRun::start_sends(Connection& connection) {
    if (case_.is_latency) {
        // The server's echo ends this step.
        send_payload(connection, {});
        return;
    }
    const bool is_plain_copy = !case_.verifies && !case_.is_gathered();
    for (std::size_t count = 1; count < operations_per_step_; ++count) {
        if (is_plain_copy) {
            connection.server.send(connection.memory);
        } else {
            send_payload(connection, {});
        }
    }
    send_payload(connection, make_step_callback(connection));
}

void BenchRun::start_write(Connection& connection) {
    Completion done = case_.is_latency ? Completion(ignore_result) : make_step_callback(connection);
    if (case_.is_batch()) {
        connection.server.write_many(connection.key, borrow(connection.memory), segments_, std::move(done));
    } else {
        connection.server.write(connection.key, borrow(connection.memory), std::move(done));
    }
    // A write gets no answer, so a flush completes the round trip.
    if (case_.is_latency) connection.server.flush(make_step_callback(connection));
}

void BenchRun::start_read(Connection& connection) {
    const Endpoint& server = connection.server;
    if (case_.verifies && case_.is_batch()) {
        start_verified_read_many(connection);
    } else if (case_.verifies) {
        server.read(connection.key, [this, &connection](const Error& error, Buffer data) {
            if (!error && !is_payload(data, 0)) throw damaged_payload_error();
            on_step_done(connection, error);
        });
    } else if (case_.is_batch()) {
        server.read_many(connection.key, borrow(connection.memory), segments_, make_step_callback(connection));
    } else {
        server.read(connection.key, borrow(connection.memory), make_step_callback(connection));
    }
}

/// Reads into cleared memory, so that a lost segment shows. The result must be what this side would write.
void BenchRun::start_verified_read_many(Connection& connection) {
    std::vector<std::byte> target(case_.total_size());
    const Borrowed<std::byte> loan = borrow(target);
    auto done = [this, &connection, target = std::move(target)](const Error& error) {
        if (!error && !std::ranges::equal(target, connection.memory)) throw damaged_payload_error();
        on_step_done(connection, error);
    };
    connection.server.read_many(connection.key, loan, segments_, std::move(done));
}

void BenchRun::send_payload(Connection& connection, Completion done) {
    if (case_.verifies) {
        fill_payload(connection.header.bytes(), connection.messages_sent);
        fill_payload(connection.memory.bytes(), connection.messages_sent, case_.header_size);
        ++connection.messages_sent;
    }
    // A verified payload changes with each message, so it cannot be borrowed.
    const bool copies = case_.verifies || case_.size <= max_copied_size;
    if (!copies && !done) done = ignore_result;
    const auto body = [&] { return copies ? Payload(connection.memory) : Payload(borrow(connection.memory)); };
    if (case_.is_gathered()) {
        connection.server.send(gather(connection.header, body()), std::move(done));
    } else {
        connection.server.send(body(), std::move(done));
    }
}

Completion BenchRun::make_step_callback(Connection& connection) {
    return [this, &connection](const Error& error) { on_step_done(connection, error); };
}

void BenchRun::on_message(Connection& connection, std::span<const std::byte> message) {
    const bool awaits_key = case_.operation != Operation::send && connection.key.size() == 0;
    if (connection.running_chains > 0) {
        on_echo(connection, message);
    } else if (awaits_key) {
        connection.key = RemoteKey::from_bytes(message);
        on_connection_ready();
    } else {
        on_fault_count(message);
    }
}

void BenchRun::on_echo(Connection& connection, std::span<const std::byte> echo) {
    if (case_.verifies) {
        const bool is_intact = echo.size() == case_.total_size() && is_payload(echo, connection.messages_sent - 1);
        if (!is_intact) throw damaged_payload_error();
    }
    on_step_done(connection, {});
}

void BenchRun::on_fault_count(std::span<const std::byte> count) {
    const bool is_zero = count.size() == 1 && count.front() == std::byte{'0'};
    if (!is_zero) throw damaged_payload_error();
    --connections_awaited_;
    if (connections_awaited_ == 0) end_phase();
}

void BenchRun::on_step_done(Connection& connection, const Error& error) {
    // An Error that a callback throws ends the connection, and so reaches `on_closed`.
    if (error) throw Error(error);
    // The clock is read while the next step is on its way, since that takes a tenth of the shortest round trip.
    const bool goes_on = connection.step_began_ns < deadline_ns_;
    if (goes_on) start_step(connection);
    const std::uint64_t now_ns = uv_hrtime();
    result_.operations += operations_per_step_;
    if (case_.is_latency) result_.round_trips_ns.push_back(now_ns - connection.step_began_ns);
    connection.step_began_ns = now_ns;
    if (goes_on) return;
    --connection.running_chains;
    // The empty message asks for the server's count of faults.
    if (connection.running_chains == 0) connection.server.send("");
}

void BenchRun::end_phase() {
    if (!has_warmed_up_) {
        has_warmed_up_ = true;
        begin_phase(settings_.time);
        return;
    }
    result_.seconds = static_cast<double>(uv_hrtime() - began_ns_) / 1e9;
    result_.bench_case = case_;
    const Endpoint& server = connections_.front().server;
    result_.transport = server.device().empty() ? to_string(server.transport()) : server.device();
    result_.shares_memory = server.shares_memory();
    result_.is_encrypted = server.is_encrypted();
    std::ranges::sort(result_.round_trips_ns);

    is_closing_ = true;
    connections_awaited_ = connections_.size();
    for (const Connection& connection : connections_) connection.server.close();
}

void BenchRun::on_closed(const Error& error) {
    if (error) {
        program_.finish(error);
        return;
    }
    if (!is_closing_) {
        program_.finish(Error(Errc::closed, "the server closed early"));
        return;
    }
    --connections_awaited_;
    if (connections_awaited_ > 0) return;
    // The callback may destroy this run, so it moves to the stack first.
    const auto done = std::exchange(done_, {});
    done(std::move(result_));
}

} // namespace tool
