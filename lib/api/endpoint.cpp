#include "base/errors.hpp"
#include "endpoint/start_operation.hpp"
#include "loop/standard_error.hpp"

#include <algorithm>
#include <cassert>

namespace uvrdma {
namespace {

detail::Connection& connection_of(const Endpoint& endpoint) {
    detail::Connection& connection = detail::Internals::connection(endpoint);
    assert(connection.loop().is_on_thread() && "an Endpoint belongs to its loop's thread");
    return connection;
}

Error aborted_by_user(const Endpoint& endpoint) {
    return detail::or_no_memory([&] {
        return Error(std::errc::connection_aborted,
                     "connection with " + endpoint.peer_address() + ": aborted by this side");
    });
}

} // namespace

void Endpoint::send(Payload message, Completion done) const {
    detail::start_send(connection_of(*this), message, done);
}

void Endpoint::send_parts(std::span<Payload> parts, Completion& done) const {
    detail::start_send(connection_of(*this), parts, done);
}

void Endpoint::recv(Callback<void(Buffer)> on_message) const {
    connection_of(*this).receiver().recv(on_message);
}

void Endpoint::recv_into(Callback<std::optional<std::span<std::byte>>(std::size_t)> place,
                         Callback<void(const Error&, std::span<std::byte>)> on_message) const {
    detail::Connection& connection = connection_of(*this);
    if (!place || !on_message) throw Error(std::errc::invalid_argument, "recv_into needs both of its callbacks");
    using Lender = detail::Receiver::Lender;
    connection.receiver().recv_into(std::make_shared<Lender>(Lender{std::move(place), std::move(on_message)}));
}

void Endpoint::pause() const {
    connection_of(*this).receiver().set_paused(true);
}

void Endpoint::resume() const {
    connection_of(*this).receiver().set_paused(false);
}

void Endpoint::write(const RemoteKey& target, Payload data, Completion done) const {
    write_parts(target, {&data, 1}, nullptr, done);
}

void Endpoint::write_and_notify(const RemoteKey& target, Payload data, Payload notice, Completion done) const {
    write_parts(target, {&data, 1}, &notice, done);
}

void Endpoint::write_parts(const RemoteKey& target, std::span<Payload> parts, Payload* notice, Completion& done) const {
    detail::start_write(connection_of(*this), target, parts, notice, done);
}

void Endpoint::write_segments(const RemoteKey& target, std::span<const std::byte> source,
                              std::span<const Segment> segments, Completion& done) const {
    detail::start_batch(connection_of(*this), Access::write, target, source, segments, done);
}

void Endpoint::read(const RemoteKey& source, Callback<void(const Error&, Buffer)> done) const {
    detail::start_read(connection_of(*this), source, done);
}

void Endpoint::read(const RemoteKey& source, Borrowed<std::byte> target, Completion done) const {
    detail::start_read(connection_of(*this), source, target.bytes, done);
}

void Endpoint::read_many(const RemoteKey& source, Borrowed<std::byte> target, std::span<const Segment> segments,
                         Completion done) const {
    detail::start_batch(connection_of(*this), Access::read, source, target.bytes, segments, done);
}

void Endpoint::fetch_add(const RemoteKey& target, std::uint64_t amount,
                         Callback<void(const Error&, std::uint64_t)> done) const {
    detail::start_atomic(connection_of(*this), target, {.value = amount}, done);
}

void Endpoint::compare_swap(const RemoteKey& target, std::uint64_t expected, std::uint64_t desired,
                            Callback<void(const Error&, std::uint64_t)> done) const {
    detail::start_atomic(connection_of(*this), target, {.value = desired, .expected = expected}, done);
}

void Endpoint::flush(Completion done) const {
    detail::start_flush(connection_of(*this), done);
}

void Endpoint::drain(Completion done) const {
    connection_of(*this).user_calls().drain(done);
}

void Endpoint::close() const {
    if (connection_) connection_of(*this).close();
}

void Endpoint::abort() const {
    if (connection_) connection_of(*this).abort(aborted_by_user(*this));
}

void Endpoint::abort_operations() const {
    if (connection_) connection_of(*this).abort_operations(aborted_by_user(*this));
}

void Endpoint::on_close(Completion closed) const {
    connection_of(*this).user_calls().on_close(closed);
}

void Endpoint::unref() const {
    if (connection_) connection_of(*this).set_referenced(false);
}

void Endpoint::ref() const {
    if (connection_) connection_of(*this).set_referenced(true);
}

bool Endpoint::is_open() const noexcept {
    if (!connection_ || !connection_->is_open()) return false;
    return connection_->loop().is_usable() && !connection_->loop().is_closed_by_host();
}

bool Endpoint::has_unconfirmed_work() const {
    return connection_of(*this).has_unconfirmed_work();
}

bool Endpoint::has_unread_messages() const {
    return connection_of(*this).has_unread_messages();
}

void Endpoint::log_unheard_end() const {
    connection_of(*this).user_calls().log_unheard_end();
}

std::size_t Endpoint::queued_bytes() const {
    const detail::QueueLimits& limits = connection_of(*this).user_calls().limits();
    // A loop that starts operations until the queue is full must end, although refusals add nothing to it.
    return std::max(limits.queued_bytes(), limits.is_refusing() ? limits.max_queued_bytes() : 0);
}

std::size_t Endpoint::max_queued_bytes() const {
    return connection_of(*this).user_calls().limits().max_queued_bytes();
}

std::uint64_t Endpoint::max_message_size() const {
    return connection_of(*this).description().max_message_size;
}

Counters Endpoint::counters() const {
    return connection_of(*this).counters();
}

void Endpoint::log(const Error& error) const noexcept {
    const Error line = error ? error : detail::no_memory();
    if (connection_) {
        connection_->user_calls().log_loss(line);
    } else {
        log_without_session(line.message());
    }
}

void Endpoint::log_without_session(std::string_view line) noexcept {
    detail::LogLevel level = detail::LogLevel::error;
    detail::failure_of([&] { level = detail::log_level_in_environment(); }); // a session reports a bad word
    if (level != detail::LogLevel::off) detail::print_to_standard_error(line);
}

void Endpoint::receive_only_for(std::weak_ptr<const void> reader) const {
    connection_of(*this).receiver().depend_on(std::move(reader));
}

void Endpoint::take_back_loan() const noexcept {
    connection_of(*this).user_calls().abort_with_escaped(detail::or_no_memory([this] {
        return Error(std::errc::connection_aborted,
                     "connection with " + peer_address() +
                         ": aborted, because an operation that lends memory was dropped unfinished: await it");
    }));
}

void Endpoint::abort_for(const Error& error) const noexcept {
    detail::Connection& connection = connection_of(*this);
    const Error why = error ? error : detail::no_memory();
    connection.user_calls().outcome().note_logged(why);
    connection.abort(why);
}

void Endpoint::end_unreachable() const noexcept {
    if (!connection_ || !connection_->loop().is_on_thread() || !is_open()) return;
    // After a graceful close, the peer could take a part of a transfer for all of it.
    connection_->user_calls().outcome().note(detail::or_no_memory([this] {
        return Error(std::errc::connection_aborted,
                     "connection with " + peer_address() + ": ended, because no coroutine can reach it any more");
    }));
    connection_->close_after_loss();
    connection_->close(); // nobody will take its messages
}

bool Endpoint::is_to_client() const noexcept {
    return connection_ && connection_->description().was_accepted;
}

Protocol Endpoint::protocol() const {
    return connection_of(*this).protocol();
}

Transport Endpoint::transport() const {
    return connection_of(*this).description().transport;
}

bool Endpoint::shares_memory() const {
    return connection_of(*this).description().link.shares_memory;
}

bool Endpoint::is_encrypted() const {
    return connection_of(*this).description().link.is_encrypted;
}

std::string Endpoint::device() const {
    return connection_of(*this).description().link.device;
}

std::string Endpoint::fallback_reason() const {
    return connection_of(*this).description().fallback_reason;
}

std::string Endpoint::local_address() const {
    return connection_of(*this).description().link.local.to_string();
}

std::string Endpoint::peer_address() const {
    return connection_of(*this).description().link.peer.to_string();
}

std::string Endpoint::private_data() const {
    return connection_of(*this).description().private_data;
}

} // namespace uvrdma
