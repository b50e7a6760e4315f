#pragma once

#include "base/errors.hpp"
#include "transport/link.hpp"

#include <list>

namespace uvrdma::detail {

/// A frame needs credit, of which a hello grants far less.
constexpr std::size_t max_early_frames = 512;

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
        std::size_t unfinished_work = 0; ///< It must be 0 before a connection, which would get the completions.
    };

    /// `wake` runs after each note. No honest peer sends more than `max_arrivals` before they are taken.
    EarlyLink(Callback<void()> wake, std::size_t max_arrivals) : wake_(std::move(wake)), max_arrivals_(max_arrivals) {}

    Link* operator->() const { return link.get(); }
    void wake() { wake_(); }
    /// Goes on with another link, which has told `its_notes` so far.
    void replace(LinkPtr next, Notes its_notes) {
        link = std::move(next);
        notes = std::move(its_notes);
    }

    std::optional<std::string> take_message() {
        if (notes.arrivals.empty()) return std::nullopt;
        std::string message = std::move(notes.arrivals.front().bytes);
        notes.arrivals.pop_front();
        return message;
    }

    /// Sends nothing if the link has ended.
    void send(std::string_view message) {
        WorkPtr work = make_work(WorkKind::send, message.size());
        work->head_size = work->head_capacity;
        copy_bytes(work->head_data(), as_bytes(message));
        start(std::move(work));
    }

    /// The same for bytes that outlast the link, and need not fit a frame.
    void send_in_place(Bytes message) {
        WorkPtr work = make_work(WorkKind::send);
        work->body = message;
        start(std::move(work));
    }

    /// Starts work that finishes once the peer has answered, if the link can have such work yet.
    void start_fence() {
        WorkPtr fence = make_work(WorkKind::read);
        if (link->try_make_fence(*fence)) start(std::move(fence));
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
    void on_complete(WorkPtr /*work*/) override {
        take_note([this] { --notes.unfinished_work; });
    }
    void on_end(const Error& error) override {
        take_note([&] { notes.end = error; });
    }

    Notes notes;
    LinkPtr link;

private:
    void start(WorkPtr work) {
        if (notes.end) return;
        ++notes.unfinished_work;
        link->post(std::move(work));
        link->push();
    }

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
