#pragma once

#include "base/block.hpp"

#include <uvrdma/session.hpp>
#include <uvrdma/timer.hpp>

namespace uvrdma::detail {

struct Internals {
    static Buffer buffer(BlockPtr block) noexcept {
        Buffer made;
        made.bytes_ = block->bytes();
        made.block_ = block.release();
        return made;
    }

    static Endpoint endpoint(std::shared_ptr<Connection> connection) noexcept {
        Endpoint made;
        made.connection_ = std::move(connection);
        return made;
    }

    static Request request(std::shared_ptr<Applicant> applicant) noexcept {
        Request made;
        made.applicant_ = std::move(applicant);
        return made;
    }

    static KeySource key_source(std::weak_ptr<Handshake> handshake) noexcept { return KeySource(std::move(handshake)); }
    static std::shared_ptr<Handshake> handshake(const KeySource& source) noexcept { return source.handshake_.lock(); }

    static Listener listener(std::shared_ptr<Acceptor> acceptor) noexcept {
        Listener made;
        made.acceptor_ = std::move(acceptor);
        return made;
    }

    static Attempt attempt(const std::shared_ptr<Dialer>& dialer) noexcept {
        Attempt made;
        made.dialer_ = dialer;
        return made;
    }

    static SessionTimer timer(const std::shared_ptr<UserTimer>& timer) noexcept {
        SessionTimer made;
        made.timer_ = timer;
        return made;
    }

    static Group group(std::shared_ptr<GroupMember> member) noexcept {
        Group made;
        made.member_ = std::move(member);
        return made;
    }

    static std::unique_ptr<Session> session(std::shared_ptr<SessionCore> core) {
        return std::unique_ptr<Session>(new Session(std::move(core)));
    }

    static SessionCore& core(const Session& session) noexcept { return *session.core_; }
    static Connection& connection(const Endpoint& handle) { return checked(handle.connection_.get(), "Endpoint"); }
    static Acceptor& acceptor(const Listener& handle) { return checked(handle.acceptor_.get(), "Listener"); }
    static GroupMember& member(const Group& handle) { return checked(handle.member_.get(), "Group"); }
    static Applicant& applicant(const Request& handle) { return checked(handle.applicant_.get(), "Request"); }
    static std::unique_ptr<KnownRange>& range(Region& region) noexcept { return region.range_; }

    using Owner = Payload::Owner;
    static Bytes bytes(Payload& payload) { return payload.owner_ ? payload.owner_() : payload.view(); }
    static Owner& owner(Payload& payload) noexcept { return payload.owner_; }
    static bool is_borrowed(const Payload& payload) noexcept { return payload.borrowed_; }

    template <class Target> static Target& checked(Target* target, const char* type) {
        if (!target) refuse_empty(type);
        return *target;
    }

private:
    [[noreturn, gnu::noinline]] static void refuse_empty(const char* type) {
        throw Error(Errc::closed, std::string("this ") + type + " is empty: it was moved from, or never assigned");
    }
};

} // namespace uvrdma::detail
