#pragma once

#include "endpoint/connection.hpp"
#include "net/lookup.hpp"

namespace uvrdma::detail {

/// One call of `connect`: looks the name up, then tries each address on each transport, within one timeout.
class Connector final : public Task, public Member, public std::enable_shared_from_this<Connector> {
public:
    using Done = Callback<void(const Error&, Endpoint)>;

    Connector(SessionCore& session, std::string_view address, Done done);

    /// Throws only `std::bad_alloc`, and has then started nothing.
    void start(const Options& options);
    void cancel() noexcept;

    void run() noexcept override;
    void close() noexcept override { cancel(); }
    void abandon() noexcept override;
    void drop_callbacks() noexcept override { done_ = {}; }

private:
    struct Candidate {
        Transport transport;
        Address address;
    };

    template <class Step> void run_or_fail(Step&& step) noexcept;
    void look_up(const Options& options);
    void plan(const std::vector<Address>& addresses);
    void try_next();
    void on_opened(const Error& error);
    void on_timeout();
    void note_failure(const Error& error);
    bool is_final(const Error& error) const;
    Error summary() const;
    void fail(const Error& error) noexcept;
    void stop(const Error& why);
    void finish(const Error& error);

    SessionCore* session_;
    std::string address_;
    Done done_;
    std::shared_ptr<const Options> options_;
    std::optional<Address> source_;
    std::chrono::milliseconds deadline_{};
    std::unique_ptr<Timer> timer_;
    std::unique_ptr<Lookup> lookup_;
    std::vector<Candidate> candidates_;
    std::vector<Error> failures_;   ///< One for each candidate that has been tried.
    int repeats_ = 0;               ///< Of the current candidate.
    bool has_all_the_time_ = false; ///< The timer runs to the deadline.
    std::string fallback_reason_;
    std::shared_ptr<Connection> connection_; ///< Of the current candidate; before the first, what a failure hands over.
    Error result_;
};

} // namespace uvrdma::detail
