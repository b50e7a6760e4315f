#include "bench_run.hpp"

#include <algorithm>

namespace tool {

namespace {

constexpr std::size_t largest_copied = 4096;
constexpr std::size_t usual_bytes_in_flight = std::size_t{4} << 20;

Error wrong_data() {
    return {std::errc::bad_message, "the payload was damaged on its way"};
}

} // namespace

BenchRun::BenchRun(Program& program, const BenchSettings& settings, const BenchCase& its_case,
                   std::function<void(BenchResult)> done)
    : program_(program), settings_(settings), case_(its_case), done_(std::move(done)), depth_(settings.depth) {
    const bool is_batched = case_.verb == Verb::send && case_.size <= largest_copied;
    if (depth_ == 0) depth_ = std::clamp<std::size_t>(usual_bytes_in_flight / case_.size, 2, is_batched ? 1024 : 128);
    if (case_.is_latency) depth_ = 1;
    if (is_batched && depth_ > 1) batch_ = std::exchange(depth_, 2) / 2;
    open_lane();
}

void BenchRun::open_lane() {
    Options options = settings_.options;
    options.private_data = case_.encode();
    const auto on_connect = [this](const Error& error, const Endpoint& server) {
        if (error) return program_.finish(error);
        server.on_close([this](const Error& cause) { on_closed(cause); });
        Lane& lane = lanes_.emplace_back();
        lane.server = server;
        lane.memory = program_.session.allocate(case_.size);
        fill_payload(lane.memory.bytes(), 0);
        server.recv([this, &lane](Buffer message) { on_message(lane, message); });
        if (case_.verb == Verb::send) on_ready();
    };
    program_.session.connect(settings_.address, on_connect, options);
}

void BenchRun::on_ready() {
    lanes_.size() < settings_.connections ? open_lane() : begin_phase(std::chrono::nanoseconds(settings_.time) / 5);
}

void BenchRun::begin_phase(std::chrono::nanoseconds length) {
    result_.operations = 0;
    result_.round_trips_ns.clear();
    lanes_busy_ = lanes_.size();
    began_ns_ = uv_hrtime();
    deadline_ns_ = began_ns_ + static_cast<std::uint64_t>(length.count());
    for (Lane& lane : lanes_) {
        lane.began_ns = uv_hrtime();
        for (lane.chains = 0; lane.chains < depth_; ++lane.chains) step(lane);
    }
}

void BenchRun::step(Lane& lane) {
    const auto done = [this, &lane](const Error& error) { on_step_done(lane, error); };
    if (case_.verb == Verb::send) {
        for (std::size_t count = 1; count < batch_; ++count) send(lane, {});
        return case_.is_latency ? send(lane, {}) : send(lane, done);
    }
    if (case_.verb == Verb::write) {
        if (!case_.is_latency) return lane.server.write(lane.key, borrow(lane.memory), done);
        lane.server.write(lane.key, borrow(lane.memory), [](const Error&) {});
        return lane.server.flush(done); // a write has no answer of its own
    }
    if (!case_.verifies) return lane.server.read(lane.key, borrow(lane.memory), done);
    lane.server.read(lane.key, [done](const Error& error, Buffer data) {
        done(error || is_payload(data, 0) ? error : wrong_data());
    });
}

void BenchRun::send(Lane& lane, Completion done) {
    if (case_.verifies) fill_payload(lane.memory.bytes(), lane.sent++);
    if (case_.verifies || case_.size <= largest_copied) return lane.server.send(lane.memory, std::move(done));
    lane.server.send(
        borrow(lane.memory), done ? std::move(done) : [](const Error&) {});
}

void BenchRun::on_message(Lane& lane, const Buffer& message) {
    if (lane.chains > 0) {
        const bool is_intact = !case_.verifies || (message.size() == case_.size && is_payload(message, lane.sent - 1));
        return on_step_done(lane, is_intact ? Error() : wrong_data());
    }
    if (case_.verb != Verb::send && lane.key.size() == 0) {
        lane.key = RemoteKey::from_bytes(message);
        return on_ready();
    }
    if (message.text() != "0") throw wrong_data();
    if (--lanes_busy_ == 0) end_phase();
}

void BenchRun::on_step_done(Lane& lane, const Error& error) {
    if (error) throw Error(error);
    const std::uint64_t now_ns = uv_hrtime();
    result_.operations += batch_;
    if (case_.is_latency) result_.round_trips_ns.push_back(now_ns - std::exchange(lane.began_ns, now_ns));
    if (now_ns < deadline_ns_) return step(lane);
    if (--lane.chains == 0) lane.server.send("");
}

void BenchRun::end_phase() {
    if (!std::exchange(is_warm_, true)) return begin_phase(settings_.time);
    result_.seconds = static_cast<double>(uv_hrtime() - began_ns_) / 1e9;
    result_.its_case = case_;
    const Endpoint& first = lanes_.front().server;
    result_.transport = first.device().empty() ? to_string(first.transport()) : first.device();
    std::ranges::sort(result_.round_trips_ns);
    is_over_ = true;
    lanes_busy_ = lanes_.size();
    for (const Lane& lane : lanes_) lane.server.close();
}

void BenchRun::on_closed(const Error& error) {
    if (error || !is_over_) return program_.finish(error ? error : Error(Errc::closed, "the server closed early"));
    if (--lanes_busy_ == 0) std::exchange(done_, {})(std::move(result_));
}

} // namespace tool
