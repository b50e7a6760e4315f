#pragma once

#include "support/rig.hpp"

namespace test {

/// Keeps sends, writes and reads going on an endpoint, and counts their callbacks.
class Traffic {
public:
    /// `key` names 1 MiB of the peer's memory.
    Traffic(const Endpoint& endpoint, const RemoteKey& key) : endpoint_(endpoint), key_(key) {
        endpoint.recv([](Buffer) {});
        for (int count = 0; count < 12; ++count) start_next();
    }

    std::size_t succeeded() const { return succeeded_; }

    /// Once the endpoint has closed.
    void check_cut_off() const {
        CHECK(failed_ > 0);
        CHECK(succeeded_ + failed_ == started_);
    }

private:
    void start_next() {
        const auto done = [this](const Error& error) {
            ++(error ? failed_ : succeeded_);
            if (!error) start_next();
        };
        switch (started_++ % 3) {
        case 0: {
            endpoint_.send(borrow(data_), done);
            return;
        }
        case 1: {
            endpoint_.write(key_, borrow(data_), done);
            return;
        }
        default: {
            endpoint_.read(key_.slice(0, data_.size()), [done](const Error& error, Buffer) { done(error); });
            return;
        }
        }
    }

    Endpoint endpoint_;
    RemoteKey key_;
    const std::string data_ = pattern(200 * KiB);
    std::size_t started_ = 0;
    std::size_t succeeded_ = 0;
    std::size_t failed_ = 0;
};

/// Traffic both ways between the sides of a pair.
class TwoWayTraffic {
public:
    TwoWayTraffic(Rig& rig, const Pair& pair)
        : rig_(rig), pair_(pair), servers_(rig.server_session->expose(memory_, Access::read_write)),
          clients_(rig.client_session->expose(memory_, Access::read_write)),
          out_(pair.client, servers_.key(pair.server)), back_(pair.server, clients_.key(pair.client)) {
        rig.run_until([this] { return out_.succeeded() > 20 && back_.succeeded() > 20; });
    }

    void await_failure(std::chrono::seconds patience) {
        rig_.run_until([this] { return pair_.client.closed.calls() == 1 && pair_.server.closed.calls() == 1; },
                       patience);
        CHECK(pair_.client.closed.error());
        CHECK(pair_.server.closed.error());
        out_.check_cut_off();
        back_.check_cut_off();
    }

private:
    Rig& rig_;
    Pair pair_;
    std::string memory_ = std::string(MiB, '.');
    Region servers_;
    Region clients_;
    Traffic out_;
    Traffic back_;
};

/// A rig whose sessions notice a dead peer within 4 s.
struct WatchfulRig : Rig {
    /// The second on top is for the loop to be scheduled.
    static constexpr std::chrono::seconds stated_time = 4s + 1s;

    WatchfulRig() : Rig({.keep_alive_timeout = 4s}) {}
};

} // namespace test
