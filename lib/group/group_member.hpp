#pragma once

#include "endpoint/user_calls.hpp"
#include "loop/members.hpp"
#include "transport/fabrics.hpp"

#include <deque>

namespace uvrdma::detail {

/// What lies behind a Group. The link's events only change state; `run` then calls the user and feeds the link.
class GroupMember final : public Task,
                          public Member,
                          private GroupEvents,
                          public UserCalls::Owner,
                          public std::enable_shared_from_this<GroupMember> {
public:
    using OnMessage = Callback<void(Buffer, const std::string&)>;

    GroupMember(std::shared_ptr<Loop> loop, Members& members, std::string_view address, const GroupOptions& options);
    /// Throws an Error, and has then started nothing.
    void join(Fabrics& fabrics);

    // The Group's calls.
    void on_join(Completion& joined);
    void send(Bytes message, Completion& done);
    void recv(OnMessage& on_message);
    void set_referenced(bool is_referenced);
    void close() noexcept override;
    UserCalls& user_calls() { return calls_; }

    bool is_open() const override { return link_ && !is_leaving_; }
    bool is_closed_by_host() const { return loop_->is_closed_by_host(); }
    bool is_on_thread() const { return loop_->is_on_thread(); }
    std::size_t max_size() const { return max_size_; }
    Transport transport() const { return options_.transport; }
    const std::string& fallback_reason() const { return fallback_reason_; }

    void wake() override;
    void abort(const Error& /*why*/) noexcept override { has_failed_ = true; }
    void close_after_loss() noexcept override { close(); }
    Error about(const Error& error) const noexcept override { return about_group("group ", error); }

    void run() noexcept override;
    /// One that has ended is no member of its session, but may have been given callbacks since.
    void on_dropped() noexcept override { drop_callbacks(); }
    bool is_in_background() const override { return is_open() && !holds_loop(); }
    void abandon() noexcept override;
    void drop_callbacks() noexcept override;

private:
    struct Arrival {
        BlockPtr message;
        std::string sender;
    };

    void on_joined() override;
    void on_datagram(Bytes message, std::string sender) override;
    void on_progress() override { wake(); }
    void on_end(const Error& error) override;

    void open_link(Fabrics& fabrics, const Address& group);
    void start_send(Bytes message, Completion& done);
    Error check_send(std::size_t size) const;
    void update_holding();
    void send_waiting();
    void complete(OperationPtr operation, const Error& error);
    bool deliver_next_message();
    void end();
    void run_last_callbacks();
    Error about_group(std::string_view prefix, const Error& error) const noexcept;

    Members* members_; ///< Null once it has left the session.
    std::shared_ptr<Loop> loop_;
    std::string address_;
    GroupOptions options_;
    std::string fallback_reason_;
    std::size_t max_size_ = 0;

    UserCalls calls_;
    OperationQueue waiting_;
    std::deque<Arrival> arrivals_;
    std::unique_ptr<GroupLink> link_;
    std::unique_ptr<Timer> leaving_timer_;

    Completion on_join_;
    std::shared_ptr<OnMessage> on_message_; ///< Shared, so that it survives being replaced while it runs.
    bool is_referenced_ = true;
    bool is_joined_ = false;
    bool is_leaving_ = false;
    bool has_failed_ = false;
};

} // namespace uvrdma::detail
