#pragma once

#include "session/connector.hpp"

#include <random>

namespace uvrdma::detail {

/// One call of `keep_connected`: it connects, and does so again after each failure and each connection's end.
class Redialer final : public Dialer,
                       public Member,
                       public UserCalls::EndWatcher,
                       public std::enable_shared_from_this<Redialer> {
public:
    using OnEndpoint = Callback<void(Endpoint)>;

    Redialer(SessionCore& session, std::string_view address, OnEndpoint on_endpoint, Options options);

    /// Throws an Error for a bad argument, and has then started nothing.
    void start();

    void cancel_when_owned() override;
    void on_link_gone() noexcept override;
    void close() noexcept override;
    void abandon() noexcept override;
    void drop_callbacks() noexcept override;

private:
    void dial();
    void on_dialled(const Error& error, const Endpoint& server);
    void dial_later() noexcept;
    void report(const Error& failure) noexcept;

    SessionCore* session_;
    std::string address_;
    Options options_;
    std::shared_ptr<OnEndpoint> on_endpoint_; ///< Shared, so that it survives a cancel from inside it.
    std::unique_ptr<Timer> timer_;
    std::weak_ptr<Connector> connector_;
    std::minstd_rand dice_;
    std::chrono::milliseconds longest_wait_; ///< Before the next connect.
    std::chrono::milliseconds connected_at_{};
    std::error_code last_failure_;
};

} // namespace uvrdma::detail
