#pragma once

#include "net/lookup.hpp"
#include "session/dialer.hpp"
#include "session/race.hpp"

namespace uvrdma::detail {

/// One call of `connect`: looks the name up, then has its routes race, within one timeout.
class Connector final : public Dialer, public Task, public Member, public std::enable_shared_from_this<Connector> {
public:
    using Done = Callback<void(const Error&, Endpoint)>;
    using MakePrivateData = Callback<std::string(const KeySource&)>;

    /// `make_private_data` may be empty.
    Connector(SessionCore& session, std::string_view address, Done done, MakePrivateData make_private_data);

    /// Throws only `std::bad_alloc`, and has then started nothing.
    void start(const Options& options);
    void cancel_when_owned() override;
    void cancel() noexcept;

    void run() noexcept override;
    void close() noexcept override { cancel(); }
    void abandon() noexcept override;
    void drop_callbacks() noexcept override;

private:
    template <class Step> void run_or_fail(Step&& step) noexcept;
    void look_up(const Options& options);
    void start_race(const std::vector<Address>& addresses);
    void advance();
    void make_user_data(const std::weak_ptr<Handshake>& handshake);
    void fail(const Error& error) noexcept;
    void stop() noexcept;
    void finish(const std::shared_ptr<Connection>& connection) noexcept;

    SessionCore* session_;
    std::string address_;
    Done done_;
    MakePrivateData make_private_data_;
    std::shared_ptr<const Options> options_;
    std::optional<Address> source_;
    std::chrono::milliseconds deadline_{};
    std::unique_ptr<Timer> lookup_timer_;
    std::unique_ptr<Lookup> lookup_;
    std::unique_ptr<Race> race_;
    Description last_route_; ///< For the closed endpoint that a failure hands over.
    Error failure_;
};

} // namespace uvrdma::detail
