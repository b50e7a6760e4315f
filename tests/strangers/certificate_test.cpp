// A server that is written from doc/protocol.md with OpenSSL, and shares no code with the library.

#include "strangers/bare_link.hpp"

#include <openssl/hmac.h>
#include <openssl/ssl.h>

using namespace test;

namespace {

const unsigned char* characters_of(const std::string& text) {
    return reinterpret_cast<const unsigned char*>(text.data());
}

std::string hmac(const std::string& key, const std::string& message) {
    std::array<unsigned char, 32> digest{};
    HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), characters_of(message), message.size(), digest.data(),
         nullptr);
    return {digest.begin(), digest.end()};
}

class TlsServer {
public:
    TlsServer() {
        SSL_set_bio(connection_.get(), input_, output_);
        SSL_set_num_tickets(connection_.get(), 0);
        SSL_set_accept_state(connection_.get());
    }

    void use_own_certificate() {
        const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"),
                                                                      EVP_PKEY_free);
        const std::unique_ptr<X509, decltype(&X509_free)> certificate(X509_new(), X509_free);
        X509_gmtime_adj(X509_getm_notBefore(certificate.get()), 0);
        X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
        X509_set_pubkey(certificate.get(), key.get());
        REQUIRE(X509_sign(certificate.get(), key.get(), nullptr) > 0);
        REQUIRE(SSL_use_certificate(connection_.get(), certificate.get()) == 1);
        REQUIRE(SSL_use_PrivateKey(connection_.get(), key.get()) == 1);
    }

    void use_key(std::string key) {
        key_ = std::move(key);
        SSL_set_ex_data(connection_.get(), 0, &key_);
        SSL_set_psk_server_callback(connection_.get(), [](SSL* connection, const char*, unsigned char* room, unsigned) {
            const auto& own = *static_cast<std::string*>(SSL_get_ex_data(connection, 0));
            std::ranges::copy(own, room);
            return static_cast<unsigned>(own.size());
        });
    }

    /// Returns its answer.
    std::string take(const std::string& message) {
        BIO_write(input_, message.data(), static_cast<int>(message.size()));
        std::array<char, 4096> room{};
        std::size_t size = 0;
        if (SSL_read_ex(connection_.get(), room.data(), room.size(), &size) == 1) learnt.append(room.data(), size);
        return {room.data(), BIO_read_ex(output_, room.data(), room.size(), &size) == 1 ? size : 0};
    }

    std::string learnt;

private:
    std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context_{SSL_CTX_new(TLS_server_method()), SSL_CTX_free};
    std::unique_ptr<SSL, decltype(&SSL_free)> connection_{SSL_new(context_.get()), SSL_free};
    BIO* input_ = BIO_new(BIO_s_mem());
    BIO* output_ = BIO_new(BIO_s_mem());
    std::string key_;
};

} // namespace

TEST_CASE_FIXTURE(ImpostorRig, "a server with only a certificate of its own making gets no private data") {
    client_options.private_data = "the tenant's token";
    const Outcome outcome = lure(*client_session);
    const std::string request = overhear().substr(0, 56);
    const std::string acceptance = hello(setting().is_lab() ? with_secret : "0121");
    BareLink link(stranger, latest_caller(), acceptance);
    TlsServer server;
    SUBCASE("with a certificate") {
        server.use_own_certificate();
        link.send(server.take(take_message(link)));
        check_error(await(outcome), std::errc::permission_denied, {"certificate"});
        run_until([&] { return link.has_ended; });
        CHECK(link.messages.empty());
    }
    SUBCASE("with the secret, the same steps get it") {
        server.use_key(hmac(hmac("uvrdma", the_secret), "key" + request + acceptance + '\1'));
        link.send(server.take(take_message(link)));
        server.take(take_message(link));
        CHECK(data_of(server.learnt) == "the tenant's token");
    }
}
