#pragma once

#include "loop/handles.hpp"
#include "transport/fabric.hpp"
#include "transport/iwarp/context.hpp"
#include "transport/iwarp/mpa.hpp"

namespace uvrdma::detail::iwarp {

/// Sends it in one piece, as siw needs it. A new socket always has room for that.
void send_mpa_frame(Socket& socket, const MpaFrame& frame);

/// Connects, sends the MPA request and reads the reply. If the peer hangs up, it tries again with another request.
class Initiator {
public:
    /// Sets up the socket of each try. The handler of the watcher that it returns must call `advance`.
    using Prepare = Callback<std::unique_ptr<Watcher>(Socket&)>;

    /// Gives the private data of a request that goes out from `local`.
    using MakeData = Callback<std::string(const Address& local)>;

    /// A connection on which the reply has come.
    struct Opened {
        Socket socket;
        std::unique_ptr<Watcher> watcher;
        MpaFrame request;
        MpaFrame reply;
        std::string after_reply; ///< The first bytes of the stream, if they came with it.
    };

    Initiator(Context& context, const Address& peer, const std::optional<Address>& source, const LinkSettings& settings,
              Prepare prepare, MakeData make_data);
    Initiator(const Initiator&) = delete;
    Initiator& operator=(const Initiator&) = delete;
    ~Initiator();

    void start_connecting();
    /// In place of that: waits for a reply on a socket that has carried an earlier link.
    void await_reply_on(Socket socket);
    /// Takes the next step. Once it has returned a connection or thrown an Error, it can only be destroyed.
    std::optional<Opened> advance();
    bool has_sent_request() const { return has_sent_request_; }
    /// For an owner that stops waiting.
    void give_up() noexcept;

private:
    void send_request();
    std::optional<Opened> read_reply();
    bool reconnect_if_request_was_late();
    void reconnect_after_hang_up(bool was_reset);

    Context& context_;
    Address peer_;
    std::optional<Address> source_;
    Prepare prepare_;
    MakeData make_data_;
    MpaFrame request_;
    int late_tries_ = 0;
    bool may_reconnect_ = true;
    bool tries_peer_to_peer_ = false; ///< Whether it tries that mode although the user did not ask for it.

    // The latest try.
    Socket socket_;
    std::unique_ptr<Watcher> watcher_;
    std::string received_;
    std::chrono::milliseconds began_{};
    bool was_late_ = false; ///< Whether its request went out long after it began.
    bool has_sent_request_ = false;
};

} // namespace uvrdma::detail::iwarp
