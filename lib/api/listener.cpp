#include "session/acceptor.hpp"

#include <cassert>

namespace uvrdma {
namespace {

using detail::Internals;

detail::Acceptor& on_its_thread(detail::Acceptor& acceptor) {
    assert(acceptor.is_on_thread() && "a Listener and its Requests belong to their loop's thread");
    return acceptor;
}

detail::Acceptor& in_its_process(detail::Acceptor& acceptor) {
    acceptor.loop().require_usable();
    return on_its_thread(acceptor);
}

} // namespace

std::string Request::private_data() const {
    return Internals::applicant(*this).private_data;
}

std::string Request::peer_address() const {
    return Internals::applicant(*this).peer.to_string();
}

void Request::accept() const {
    if (const detail::Acceptor* acceptor = Internals::applicant(*this).acceptor) {
        accept(acceptor->options().private_data);
    }
}

void Request::accept(std::string_view private_data) const {
    detail::Applicant& applicant = Internals::applicant(*this);
    if (applicant.acceptor) in_its_process(*applicant.acceptor).accept(applicant, private_data, nullptr);
}

void Request::accept(std::string_view private_data, Callback<void(const Error&, Endpoint)> done) const {
    detail::Applicant& applicant = Internals::applicant(*this);
    if (!done) throw Error(std::errc::invalid_argument, "accept: the callback is empty");
    const auto loop = applicant.loop.lock();
    if (!loop) return;
    auto callback = std::make_shared<detail::AcceptCallback>(*loop, std::move(done));
    if (applicant.arrival) {
        in_its_process(*applicant.acceptor).accept(applicant, private_data, std::move(callback));
    } else {
        callback->fail_soon(detail::too_late_for_client());
    }
}

void Request::reject(std::string_view private_data) const {
    detail::Applicant& applicant = Internals::applicant(*this);
    if (applicant.acceptor) in_its_process(*applicant.acceptor).reject(applicant, private_data);
}

void Request::hand_to(const Listener& share) const {
    detail::Applicant& applicant = Internals::applicant(*this);
    detail::Acceptor& recipient = Internals::acceptor(share);
    if (applicant.acceptor) in_its_process(*applicant.acceptor).hand_to(applicant, recipient);
}

void Listener::on_request(Callback<void(Request)> decide) const {
    on_its_thread(Internals::acceptor(*this)).set_on_request(std::move(decide));
}

std::string Listener::address() const {
    return Internals::acceptor(*this).address();
}

std::uint16_t Listener::port() const {
    return Internals::acceptor(*this).port();
}

void Listener::unref() const {
    if (acceptor_) on_its_thread(*acceptor_).set_referenced(false);
}

void Listener::ref() const {
    if (acceptor_) on_its_thread(*acceptor_).set_referenced(true);
}

void Listener::close() const {
    if (acceptor_) on_its_thread(*acceptor_).loop().end_when_owned([acceptor = acceptor_] { acceptor->close(); });
}

void Listener::on_close(Callback<void()> closed) const {
    on_its_thread(Internals::acceptor(*this)).set_on_close(std::move(closed));
}

} // namespace uvrdma
