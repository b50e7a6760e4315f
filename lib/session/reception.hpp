#pragma once

#include "session/applicant.hpp"

namespace uvrdma::detail {

/// The clients of one listener or share that are in their handshakes. There is room for only so many. Those that have
/// stalled give their places and their memory to a newcomer, who waits for that if need be.
class Reception {
public:
    class Owner {
    public:
        /// It may now be able to take a client that waits, or to `open_postponed`.
        virtual void on_room() noexcept = 0;
        /// Throws an Error if it cannot take the client.
        virtual void on_proven(Handshake::Proven proven, const Address& client) = 0;
        /// The user may destroy anything in this call.
        virtual void on_opened(const std::shared_ptr<Connection>& connection, AcceptCallback* callback) = 0;

    protected:
        ~Owner() = default;
    };

    /// `address` is the listener's, for the log. It must outlive this.
    Reception(SessionCore& session, std::shared_ptr<const Options> options, const std::string& address,
              std::shared_ptr<Switchboard> switchboard, Owner& owner);

    WaitingRoom& room() { return room_; }
    /// Returns whether there is a place for one more, beside `waiting` others. If `insist`, a stalled one gives way.
    bool has_room(std::size_t waiting, bool insist);
    /// Takes `arrival`, unless it throws an Error.
    std::shared_ptr<Applicant> admit(ArrivalPtr& arrival);
    /// Null if there is none.
    Applicant* any() const { return applicants_.empty() ? nullptr : applicants_.front().get(); }

    /// Accepts the client with `private_data`, or asks for its proof if that is due.
    void open(Applicant& applicant, std::string_view private_data) noexcept;
    bool has_postponed() const { return postponed_count_ != 0; }
    void open_postponed() noexcept;
    void advance(Applicant& applicant) noexcept;
    void on_sent_away(Applicant& applicant, WaitingRoom::Cause cause) noexcept;

    void give_up(Applicant& applicant, const Error& why, bool suggests_fallback = false) noexcept;
    /// For a client that has been answered, or has gone to another session. It may destroy `applicant`.
    void forget(Applicant& applicant) noexcept;
    void turn_away(Incoming& incoming, protocol::Verdict verdict, const Error& why,
                   bool suggests_fallback = false) noexcept;
    bool has_fallback_for(const Incoming& incoming) const;
    void note_lost(const Address& client, const Error& why) noexcept;
    void log(const Address& client, const Error& error, Urgency urgency = Urgency::routine) noexcept;

private:
    Error try_to_open(Applicant& applicant, std::string_view private_data) noexcept;
    void take_up(Applicant& postponed) noexcept;
    void pass_proof_on(Applicant& applicant);

    SessionCore& session_; ///< It may be gone once there is no applicant.
    std::shared_ptr<Loop> loop_;
    std::shared_ptr<const Options> options_;
    const std::string& address_;
    std::shared_ptr<Switchboard> switchboard_;
    Owner& owner_;
    WaitingRoom room_;
    std::list<std::shared_ptr<Applicant>> applicants_; ///< Oldest first.
    std::size_t postponed_count_ = 0;
};

} // namespace uvrdma::detail
