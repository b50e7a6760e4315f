#include "base/tls.hpp"

#include "base/errors.hpp"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/ssl.h>

namespace uvrdma::detail {
namespace {

constexpr std::string_view hkdf_salt = "uvrdma";
constexpr std::string_view key_identity = "uvrdma";
constexpr std::string_view exporter_label = "EXPORTER-uvrdma";
constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};
constexpr std::size_t digest_size = 32;
// Even in the smallest records, this is a quarter of what one key may seal (RFC 8446 section 5.5).
constexpr std::size_t bytes_per_key = 256 * mebibyte;

template <auto release> struct Release {
    void operator()(auto* object) const { release(object); }
};
template <class Object, auto release> using Owned = std::unique_ptr<Object, Release<release>>;

unsigned char* characters_of(Bytes bytes) {
    return reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
}

/// Takes the cause of a failure out of OpenSSL's queue, which the program may use too.
std::string take_cause() {
    const unsigned long code = ERR_peek_last_error();
    ERR_clear_error();
    if (ERR_GET_REASON(code) == ERR_R_MALLOC_FAILURE) throw std::bad_alloc();
    const char* cause = ERR_reason_error_string(code);
    return cause ? cause : "no cause given";
}

/// For the calls whose failure is never the peer's doing.
void require_of_openssl(bool has_succeeded) {
    if (has_succeeded) return;
    throw Error(std::errc::io_error, "this host's OpenSSL, which a secret needs, has failed: " + take_cause());
}

OSSL_PARAM bytes_parameter(const char* name, Bytes bytes) {
    return OSSL_PARAM_construct_octet_string(name, characters_of(bytes), bytes.size());
}

/// One half of HKDF with SHA-256. `more` is the salt to extract with, or the purpose to expand for.
void run_hkdf(EVP_KDF* hkdf, int half, Bytes key, OSSL_PARAM more, Bytes result) {
    std::string digest = "SHA256";
    const std::array parameters{OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &half),
                                OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest.data(), 0),
                                bytes_parameter(OSSL_KDF_PARAM_KEY, key), more, OSSL_PARAM_construct_end()};
    const Owned<EVP_KDF_CTX, EVP_KDF_CTX_free> context(EVP_KDF_CTX_new(hkdf));
    require_of_openssl(context &&
                       EVP_KDF_derive(context.get(), characters_of(result), result.size(), parameters.data()) == 1);
}

/// Sets all that the system's configuration could have chosen otherwise.
void configure(SSL_CTX* context) {
    require_of_openssl(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
                       SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) == 1 &&
                       SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1 &&
                       SSL_CTX_ctrl(context, SSL_CTRL_SET_GROUPS_LIST, 0, characters_of(as_bytes("X25519"))) == 1);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_block_padding(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS); // they have 33 KiB, which an idle connection must not hold
}

/// What OpenSSL reads and writes in place of a socket, during one call.
struct Wire {
    Bytes input{};
    std::string* output = nullptr; ///< Without one, what is written is an alert, which nobody waits for.
    bool has_run_dry = false;      ///< A call that fails without this has failed for good.
    bool lacked_memory = false;
    bool had_plain_record = false; ///< That is a fault only after the handshake.
};

/// OpenSSL 3.6 lets a change_cipher_spec pass after the handshake, although anyone on the path can forge that.
void note_record(int is_written, int /*version*/, int kind, const void* bytes, std::size_t /*size*/, SSL* connection,
                 void* /*argument*/) {
    if (is_written != 0 || kind != SSL3_RT_HEADER) return;
    if (*static_cast<const unsigned char*>(bytes) == SSL3_RT_APPLICATION_DATA) return;
    static_cast<Wire*>(BIO_get_data(SSL_get_rbio(connection)))->had_plain_record = true;
}

Error tampering_error(const std::string& cause) {
    return {std::errc::protocol_error,
            "what arrived is not what the peer has encrypted: it was changed on the way (" + cause + ")"};
}

int read_from_wire(BIO* bio, char* room, std::size_t room_size, std::size_t* size) {
    Wire& wire = *static_cast<Wire*>(BIO_get_data(bio));
    Bytes& input = wire.input;
    BIO_clear_retry_flags(bio);
    *size = std::min(room_size, input.size());
    if (*size == 0) {
        wire.has_run_dry = true;
        BIO_set_retry_read(bio);
        return 0;
    }
    std::memcpy(room, input.data(), *size);
    input = input.subspan(*size);
    return 1;
}

int write_to_wire(BIO* bio, const char* data, std::size_t size, std::size_t* written) {
    Wire& wire = *static_cast<Wire*>(BIO_get_data(bio));
    if (wire.output && failure_of([&] { wire.output->append(data, size); })) {
        wire.lacked_memory = true;
        return 0;
    }
    *written = size;
    return 1;
}

const BIO_METHOD* wire_method() {
    static const BIO_METHOD* const method = [] {
        BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "uvrdma");
        require_of_openssl(made != nullptr);
        BIO_meth_set_read_ex(made, read_from_wire);
        BIO_meth_set_write_ex(made, write_to_wire);
        BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long { return command == BIO_CTRL_FLUSH; });
        return made;
    }();
    return method;
}

/// OpenSSL takes a pre-shared key in the form of a session, which a connection keeps as its application data.
SSL_SESSION* share_key_of(SSL* connection) {
    auto* key = static_cast<SSL_SESSION*>(SSL_get_app_data(connection));
    SSL_SESSION_up_ref(key);
    return key;
}

int offer_key(SSL* connection, const EVP_MD* /*digest*/, const unsigned char** identity, std::size_t* identity_size,
              SSL_SESSION** key) {
    *identity = characters_of(as_bytes(key_identity));
    *identity_size = key_identity.size();
    *key = share_key_of(connection);
    return 1;
}

int find_key(SSL* connection, const unsigned char* /*identity*/, std::size_t /*identity_size*/, SSL_SESSION** key) {
    *key = share_key_of(connection);
    return 1;
}

Error unproven(const std::string& cause) {
    return {std::errc::permission_denied, "permission denied: the peer has not proven the secret (" + cause + ")"};
}

} // namespace

struct TlsKey::State {
    ~State() { OPENSSL_cleanse(root.data(), root.size()); }

    Owned<EVP_KDF, EVP_KDF_free> hkdf;
    Owned<SSL_CTX, SSL_CTX_free> context;
    std::array<std::byte, digest_size> root{};
};

TlsKey::TlsKey(Bytes secret) : state_(std::make_unique<State>()) {
    // A session may be destroyed after the handlers of `atexit` have run, or go on in another thread meanwhile.
    require_of_openssl(OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1);
    state_->hkdf.reset(EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_HKDF, nullptr));
    state_->context.reset(SSL_CTX_new(TLS_method()));
    require_of_openssl(state_->hkdf && state_->context);
    configure(state_->context.get());
    run_hkdf(state_->hkdf.get(), EVP_KDF_HKDF_MODE_EXTRACT_ONLY, secret,
             bytes_parameter(OSSL_KDF_PARAM_SALT, as_bytes(hkdf_salt)), state_->root);
}

TlsKey::~TlsKey() = default;

std::string TlsKey::derive(std::string_view purpose, std::size_t size) const {
    std::string derived(size, '\0');
    run_hkdf(state_->hkdf.get(), EVP_KDF_HKDF_MODE_EXPAND_ONLY, state_->root,
             bytes_parameter(OSSL_KDF_PARAM_INFO, as_bytes(purpose)), as_bytes(derived));
    return derived;
}

struct Tls::State {
    Wire wire;
    Owned<SSL_SESSION, SSL_SESSION_free> key;
    Owned<SSL, SSL_free> connection;
    std::size_t sealed_with_key = 0;

    /// Throws if that is why a call has failed.
    void check_memory() const {
        if (!wire.lacked_memory) return;
        ERR_clear_error();
        throw std::bad_alloc();
    }
};

Tls::Tls(const TlsKey& key, Role role, std::string_view purpose) : state_(std::make_unique<State>()) {
    state_->connection.reset(SSL_new(key.state_->context.get()));
    state_->key.reset(SSL_SESSION_new());
    SSL* const connection = state_->connection.get();
    SSL_SESSION* const session = state_->key.get();
    require_of_openssl(connection && session);

    std::string derived = key.derive(purpose, digest_size);
    const int has_key = SSL_SESSION_set1_master_key(session, characters_of(as_bytes(derived)), derived.size());
    OPENSSL_cleanse(derived.data(), derived.size());
    require_of_openssl(has_key == 1 && SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1 &&
                       SSL_SESSION_set_cipher(session, SSL_CIPHER_find(connection, aes_128_gcm_sha256.data())) == 1 &&
                       SSL_set_ex_data(connection, 0, session) == 1);

    BIO* const bio = BIO_new(wire_method());
    require_of_openssl(bio != nullptr);
    BIO_set_data(bio, &state_->wire);
    BIO_set_init(bio, 1);
    SSL_set_bio(connection, bio, bio);
    SSL_set_msg_callback(connection, note_record);
    if (role == Role::client) {
        SSL_set_psk_use_session_callback(connection, offer_key);
        SSL_set_connect_state(connection);
    } else {
        SSL_set_psk_find_session_callback(connection, find_key);
        SSL_set_accept_state(connection);
    }
}

Tls::~Tls() = default;

bool Tls::shake_hands(Bytes& input, std::string& output) {
    SSL* const connection = state_->connection.get();
    state_->wire = {input, &output};
    const bool is_done = SSL_do_handshake(connection) == 1;
    input = state_->wire.input;
    state_->check_memory();
    if (!is_done && !state_->wire.has_run_dry) throw unproven(take_cause());
    // A server may decline the key, and show a certificate of its own making.
    if (is_done && SSL_session_reused(connection) != 1) throw unproven("it showed a certificate instead");
    return is_done;
}

void Tls::seal(Bytes data, std::string& output) {
    SSL* const connection = state_->connection.get();
    state_->wire = {{}, &output};
    if (state_->sealed_with_key >= bytes_per_key) {
        require_of_openssl(SSL_key_update(connection, SSL_KEY_UPDATE_NOT_REQUESTED) == 1);
        state_->sealed_with_key = 0;
    }
    const std::size_t before = output.size();
    std::size_t written = 0;
    const bool is_sealed = SSL_write_ex(connection, data.data(), data.size(), &written) == 1;
    state_->check_memory();
    require_of_openssl(is_sealed);
    state_->sealed_with_key += output.size() - before;
}

std::size_t Tls::open(Bytes& input, MutableBytes room) {
    SSL* const connection = state_->connection.get();
    if (input.empty() && SSL_pending(connection) == 0) return 0;
    state_->wire = {input};
    std::size_t size = 0;
    const bool has_data = SSL_read_ex(connection, room.data(), room.size(), &size) == 1;
    input = state_->wire.input;
    if (!has_data && !state_->wire.has_run_dry) throw tampering_error(take_cause());
    if (state_->wire.had_plain_record) throw tampering_error("a record is not encrypted");
    return has_data ? size : 0;
}

std::string Tls::derive(std::string_view purpose, std::size_t size) const {
    std::string derived(size, '\0');
    require_of_openssl(SSL_export_keying_material(state_->connection.get(), characters_of(as_bytes(derived)), size,
                                                  exporter_label.data(), exporter_label.size(),
                                                  characters_of(as_bytes(purpose)), purpose.size(), 1) == 1);
    return derived;
}

} // namespace uvrdma::detail
