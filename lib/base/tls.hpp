#pragma once

// TLS 1.3 between two holders of one secret. It does no I/O: bytes go in, and bytes come out.

#include "base/bytes.hpp"

#include <array>
#include <memory>

namespace uvrdma::detail {

enum class Role : char { client = 'c', server = 's' };

/// What is kept of a secret. It never changes, so any thread may use it.
class TlsKey {
public:
    /// Throws an Error if this build has no OpenSSL, or that fails.
    explicit TlsKey(Bytes secret);
    TlsKey(const TlsKey&) = delete;
    TlsKey& operator=(const TlsKey&) = delete;
    ~TlsKey();

    /// Gives `size` bytes that only a holder of the secret can work out, and others for each `purpose`.
    std::string derive(std::string_view purpose, std::size_t size) const;

private:
    friend class Tls;
    struct State;
    std::unique_ptr<State> state_;
};

/// One side of one TLS connection. Once a call has thrown an Error, it is of no more use.
class Tls {
public:
    static constexpr std::size_t max_record_data = 16 * kibibyte;

    /// The two sides must give the same `purpose`, from which their pre-shared key is derived.
    Tls(const TlsKey& key, Role role, std::string_view purpose);
    Tls(const Tls&) = delete;
    Tls& operator=(const Tls&) = delete;
    ~Tls();

    /// Takes the peer's part of the handshake off `input`, and appends this side's to `output`. Returns whether the
    /// peer has proven the secret, which the other calls need.
    bool shake_hands(Bytes& input, std::string& output);

    /// Appends records that hold `data` to `output`.
    void seal(Bytes data, std::string& output);
    /// Takes records off `input`, and puts their next bytes in `room`. Returns how many, and 0 once it has used all of
    /// `input`. It gives nothing of a record before it has checked all of it.
    std::size_t open(Bytes& input, MutableBytes room);
    /// Gives `size` bytes that only the two sides of this connection can work out, and others for each `purpose`.
    std::string derive(std::string_view purpose, std::size_t size) const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace uvrdma::detail
