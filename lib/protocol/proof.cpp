#include "protocol/proof.hpp"

#include "base/errors.hpp"

#include <utility>

namespace uvrdma::detail::protocol {
namespace {

constexpr std::byte tls_data_type{0x17};
constexpr std::size_t tls_header_size = 5;

/// Its limits bind nobody, since its link never carries a frame.
Hello make_bare_hello(std::string data) {
    return {.has_secret = true,
            .speaks_tls = true,
            .receives = min_receives,
            .frame_size = max_proof_message,
            .window = min_window,
            .data = std::move(data)};
}

std::string make_check(const TlsKey& key, std::string_view nonce) {
    return key.derive("check" + std::string(nonce), mark_size);
}

/// Whether the data of a request has `expected` behind its mark.
bool ends_with(const Hello& request, std::string_view expected) {
    return is_same_in_constant_time(slice_of(as_bytes(request.data), mark_size, SIZE_MAX), as_bytes(expected));
}

bool lacks_device(Bytes private_data) {
    const std::optional<Hello> hello = decode_hello(private_data);
    return hello && hello->lacks_device;
}

/// The key depends on both hellos, so a change to either fails the handshake.
std::string purpose_of_key(Bytes request, Bytes acceptance) {
    return "key" + as_string(without_padding(request)) + as_string(without_padding(acceptance));
}

} // namespace

std::string make_first_request(const TlsKey& key, std::string_view nonce, bool has_device) {
    Hello hello = make_bare_hello(std::string(nonce) + make_check(key, nonce));
    hello.lacks_device = !has_device;
    return encode(hello);
}

std::string make_first_acceptance(bool has_device) {
    Hello hello = make_bare_hello({});
    hello.lacks_device = !has_device;
    return encode(hello);
}

bool has_right_check(const TlsKey& key, const Hello& first_request) {
    return ends_with(first_request, make_check(key, mark_of(first_request)));
}

bool is_sealed(Bytes private_data) {
    return !private_data.empty() && private_data.front() == tls_data_type;
}

Proof::Proof(const TlsKey& key, Role role, Bytes request, Bytes acceptance, std::string ends)
    : tls_(std::make_shared<Tls>(key, role, purpose_of_key(request, acceptance))), role_(role),
      encrypts_(lacks_device(request) && lacks_device(acceptance)), ends_(std::move(ends)) {}

std::string Proof::start(std::string hello) {
    clients_hello_ = std::move(hello);
    Bytes nothing;
    std::string first;
    tls_->shake_hands(nothing, first);
    return first;
}

std::string Proof::answer(Bytes message) {
    if (step_ == Step::done) throw protocol_error("spoke out of turn while proving the secret");
    if (step_ == Step::awaiting_servers_ends) {
        peers_ends_ = open_record(message);
        step_ = Step::done;
        return {};
    }

    // Each flight is one message, so a peer cannot gain time by sending one in pieces.
    const bool is_clients_first = role_ == Role::server && !std::exchange(has_had_message_, true);
    std::string own;
    const bool is_proven = tls_->shake_hands(message, own);
    if (is_clients_first && !own.empty()) return own;
    if (!is_proven) throw protocol_error("broke off a message of TLS's handshake");

    if (role_ == Role::client) {
        tls_->seal(as_bytes(clients_hello_ + ends_), own);
        step_ = encrypts_ ? Step::done : Step::awaiting_servers_ends;
    } else {
        take_introduction(message);
        if (!encrypts_) tls_->seal(as_bytes(ends_), own);
        step_ = Step::done;
    }
    return own;
}

void Proof::take_introduction(Bytes record) {
    const std::string introduction = open_record(record);
    if (!decode_hello(as_bytes(introduction))) throw protocol_error("proved the secret, and sent no hello");
    clients_hello_ = as_string(without_padding(as_bytes(introduction)));
    peers_ends_ = introduction.substr(clients_hello_.size());
}

/// Opens the record at the start of `bytes`, and ignores any padding behind it.
std::string Proof::open_record(Bytes bytes) {
    const std::size_t size = bytes.size() < tls_header_size ? 0 : load<std::uint16_t>(bytes.data() + 3);
    Bytes record = slice_of(bytes, 0, tls_header_size + size);
    std::string data(size, '\0');
    data.resize(size == 0 ? 0 : tls_->open(record, std::as_writable_bytes(std::span(data))));
    if (data.empty()) throw protocol_error("sent a TLS record that is cut short");
    return data;
}

std::string Proof::id() const {
    return tls_->derive("id", mark_size);
}

/// A proxy may stand between two sides that encrypt, so their addresses do not count.
std::string Proof::make_token(Role role, std::string_view ends) const {
    return tls_->derive(static_cast<char>(role) + std::string(encrypts_ ? "" : ends), mark_size);
}

std::string Proof::make_second_request(std::string_view ends) const {
    Hello hello = make_bare_hello(id() + make_token(Role::client, ends));
    hello.is_second_request = true;
    return encode(hello);
}

bool Proof::has_right_token(const Hello& second_request, std::string_view ends) const {
    return ends_with(second_request, make_token(Role::client, ends));
}

std::string Proof::seal_answer(Bytes hello, std::string_view ends) {
    std::string sealed;
    tls_->seal(as_bytes(make_token(Role::server, ends) + as_string(hello)), sealed);
    return sealed;
}

std::string Proof::open_answer(Bytes private_data, std::string_view ends) {
    const std::string answer = is_sealed(private_data) ? open_record(private_data) : "";
    if (!is_same_in_constant_time(slice_of(as_bytes(answer), 0, mark_size), as_bytes(make_token(Role::server, ends)))) {
        throw Error(std::errc::permission_denied,
                    "permission denied: the second link was not answered by the listener that proved the secret");
    }
    return answer.substr(mark_size);
}

} // namespace uvrdma::detail::protocol
