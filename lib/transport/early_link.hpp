#pragma once

#include "base/errors.hpp"
#include "transport/link.hpp"

#include <list>

namespace uvrdma::detail {

/// A link that has no connection yet. It keeps what the link tells, until the handshake or the connection takes it.
class EarlyLink final : public LinkEvents {
public:
    /// A message, or else the number that came with one.
    struct Arrival {
        std::string bytes{};
        std::optional<Immediate> immediate{};
    };

    struct Notes {
        bool is_ready_to_request = false;
        std::optional<std::string> acceptance{};
        std::optional<std::string> rejection{};
        std::list<Arrival> arrivals{};
        std::optional<Error> end{};
    };

    /// `wake` runs after each note. No honest peer sends more than `max_arrivals` before they are taken.
    EarlyLink(Callback<void()> wake, std::size_t max_arrivals) : wake_(std::move(wake)), max_arrivals_(max_arrivals) {}

    Link* operator->() const { return link.get(); }
    void wake() { wake_(); }
    /// Goes on with a link that has told nothing yet.
    void replace(LinkPtr next) {
        link = std::move(next);
        notes = {};
    }

    void on_ready_to_request() override {
        take_note([this] { notes.is_ready_to_request = true; });
    }
    void on_established(Bytes private_data) override {
        take_note([&] { notes.acceptance = as_string(private_data); });
    }
    void on_rejected(Bytes private_data) override {
        take_note([&] { notes.rejection = as_string(private_data); });
    }
    bool on_receive(Bytes bytes, std::size_t /*placed*/) override {
        take_note([&] { add({.bytes = as_string(bytes)}); });
        return true;
    }
    void on_immediate(const Immediate& immediate) override {
        take_note([&] { add({.immediate = immediate}); });
    }
    bool is_backlogged() const override { return !notes.arrivals.empty(); }
    MutableBytes direct_target(Bytes /*start*/, std::size_t /*size*/) override { return {}; }
    void on_complete(WorkPtr /*work*/) override {}
    void on_end(const Error& error) override {
        take_note([&] { notes.end = error; });
    }

    Notes notes;
    LinkPtr link;

private:
    template <class Note> void take_note(const Note& note) {
        if (notes.end) return;
        if (const Error error = failure_of(note)) notes.end = error;
        wake_();
    }

    void add(Arrival arrival) {
        if (notes.arrivals.size() == max_arrivals_) {
            throw protocol_error("sent too much before the connection was open");
        }
        notes.arrivals.push_back(std::move(arrival));
    }

    Callback<void()> wake_;
    std::size_t max_arrivals_;
};

} // namespace uvrdma::detail
