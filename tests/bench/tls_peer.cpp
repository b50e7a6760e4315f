// What encrypted TCP is measured against: OpenSSL on bare sockets that spin, with uvrdma's TLS version and cipher.
//
//   tls_peer serve|call PORT SIZE SECONDS BUFFER_SIZE
//
// The caller sends, and the server prints megabytes per second. Unless BUFFER_SIZE is 0, one system call moves that
// many bytes, and not a single record.

#include "bare_socket.hpp"

#include <algorithm>
#include <fcntl.h>
#include <functional>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string>
#include <vector>

using namespace bench;

namespace {

void check_tls(bool holds, const char* call) {
    if (!holds) ERR_print_errors_fp(stderr);
    check(holds, call);
}

unsigned give_server_key(SSL* /*tls*/, const char* /*identity*/, unsigned char* key, unsigned /*room*/) {
    constexpr unsigned key_size = 32;
    std::fill_n(key, key_size, 'k');
    return key_size;
}

unsigned give_client_key(SSL* tls, const char* /*hint*/, char* identity, unsigned identity_room, unsigned char* key,
                         unsigned key_room) {
    OPENSSL_strlcpy(identity, "tls_peer", identity_room);
    return give_server_key(tls, identity, key, key_room);
}

SSL* make_tls() {
    SSL_CTX* context = SSL_CTX_new(TLS_method());
    check_tls(context != nullptr, "SSL_CTX_new");
    check_tls(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1, "TLS 1.3");
    check_tls(SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1, "the cipher");
    SSL_CTX_set_psk_server_callback(context, give_server_key);
    SSL_CTX_set_psk_client_callback(context, give_client_key);
    // The caller reads nothing, and a socket that is closed with an unread ticket would be reset.
    SSL_CTX_set_num_tickets(context, 0);
    // The caller just exits.
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_read_ahead(context, 1);
    SSL* tls = SSL_new(context);
    check_tls(tls != nullptr, "SSL_new");
    SSL_CTX_free(context);
    return tls;
}

void gather_writes(SSL* tls, int own, std::size_t buffer_size) {
    BIO* buffer = BIO_new(BIO_f_buffer());
    check_tls(BIO_set_write_buffer_size(buffer, static_cast<long>(buffer_size)) == 1, "the write buffer");
    SSL_set0_wbio(tls, BIO_push(buffer, BIO_new_socket(own, BIO_NOCLOSE)));
}

SSL* open_tls(bool serves, int own, std::size_t buffer_size) {
    SSL* tls = make_tls();
    SSL_set_default_read_buffer_len(tls, buffer_size);
    SSL_set_fd(tls, own);
    check_tls((serves ? SSL_accept(tls) : SSL_connect(tls)) == 1, "the handshake");
    if (!serves && buffer_size > 0) gather_writes(tls, own, buffer_size);
    check(fcntl(own, F_SETFL, O_NONBLOCK) == 0, "fcntl");
    return tls;
}

std::size_t send_some(SSL* tls, std::span<const char> bytes) {
    std::size_t size = 0;
    if (SSL_write_ex(tls, bytes.data(), bytes.size(), &size) == 1) return size;
    check_tls(SSL_get_error(tls, 0) == SSL_ERROR_WANT_WRITE, "SSL_write_ex");
    return 0;
}

std::optional<std::size_t> receive_some(SSL* tls, std::span<char> room) {
    std::size_t size = 0;
    if (SSL_read_ex(tls, room.data(), room.size(), &size) == 1) return size;
    const int cause = SSL_get_error(tls, 0);
    if (cause == SSL_ERROR_ZERO_RETURN) return std::nullopt;
    check_tls(cause == SSL_ERROR_WANT_READ, "SSL_read_ex");
    return 0;
}

} // namespace

int main(int argc, char** argv) {
    if (argc != 6) return 2;
    const bool serves = std::string(argv[1]) == "serve";
    const int own = open_tcp_socket(serves, std::stoi(argv[2]));
    SSL* tls = open_tls(serves, own, std::stoul(argv[5]));
    std::vector<char> block(std::stoul(argv[3]), 'x');
    const auto time_ns = static_cast<std::uint64_t>(std::stod(argv[4]) * 1e9);
    const std::uint64_t warm_ns = uv_hrtime() + time_ns / 5;
    if (serves) {
        drain(std::bind_front(receive_some, tls), block, warm_ns);
    } else {
        pour(std::bind_front(send_some, tls), block, warm_ns + time_ns);
    }
    SSL_free(tls);
}
