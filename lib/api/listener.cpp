#include "session/acceptor.hpp"

#include <cassert>

namespace uvrdma {
namespace {

using detail::Internals;

detail::Acceptor& on_its_thread(detail::Acceptor& acceptor) {
    assert(acceptor.is_on_thread() && "a Listener and its Requests belong to their loop's thread");
    return acceptor;
}

} // namespace

std::string Request::private_data() const {
    return Internals::handshake(*this).private_data;
}

std::string Request::peer_address() const {
    return Internals::handshake(*this).peer.to_string();
}

void Request::accept() const {
    if (const detail::Acceptor* acceptor = Internals::handshake(*this).acceptor) {
        accept(acceptor->options().private_data);
    }
}

void Request::accept(std::string_view private_data) const {
    detail::Handshake& handshake = Internals::handshake(*this);
    if (handshake.acceptor) on_its_thread(*handshake.acceptor).accept(handshake, private_data);
}

void Request::reject(std::string_view private_data) const {
    detail::Handshake& handshake = Internals::handshake(*this);
    if (handshake.acceptor) on_its_thread(*handshake.acceptor).reject(handshake, private_data);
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

void Listener::close() const {
    if (acceptor_) on_its_thread(*acceptor_).close();
}

void Listener::on_close(Callback<void()> closed) const {
    on_its_thread(Internals::acceptor(*this)).set_on_close(std::move(closed));
}

} // namespace uvrdma
