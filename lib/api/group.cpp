#include "group/group_member.hpp"

#include <cassert>

namespace uvrdma {
namespace {

detail::GroupMember& member_of(const Group& group) {
    detail::GroupMember& member = detail::Internals::member(group);
    assert(member.is_on_thread() && "a Group belongs to its loop's thread");
    return member;
}

} // namespace

void Group::on_join(Completion joined) const {
    member_of(*this).on_join(joined);
}

void Group::send(Payload message, Completion done) const {
    member_of(*this).send(detail::Internals::bytes(message), done);
}

void Group::drain(Completion done) const {
    member_of(*this).user_calls().drain(done);
}

void Group::recv(Callback<void(Buffer, const std::string&)> on_message) const {
    member_of(*this).recv(on_message);
}

void Group::leave() const {
    if (member_) member_of(*this).close();
}

void Group::on_close(Completion closed) const {
    member_of(*this).user_calls().on_close(closed);
}

void Group::unref() const {
    if (member_) member_of(*this).set_referenced(false);
}

void Group::ref() const {
    if (member_) member_of(*this).set_referenced(true);
}

bool Group::is_open() const noexcept {
    return member_ && member_->is_open() && !member_->is_closed_by_host();
}

std::size_t Group::max_size() const {
    return member_of(*this).max_size();
}

Transport Group::transport() const {
    return member_of(*this).transport();
}

std::string Group::fallback_reason() const {
    return member_of(*this).fallback_reason();
}

} // namespace uvrdma
