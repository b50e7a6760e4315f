#include "group/group_member.hpp"

#include "base/errors.hpp"
#include "endpoint/operation_data.hpp"
#include "loop/standard_descriptors.hpp"
#include "net/udp.hpp"
#include "transport/choice.hpp"

namespace uvrdma::detail {
namespace {

constexpr std::chrono::seconds time_to_leave{10};
// This limit makes a busy group leave room for the rest of the loop.
constexpr int max_sends_per_run = 256;

Address parse_group(std::string_view text) {
    const HostAndPort name = parse_address(text);
    const auto group = Address::numeric(name.host, name.port);
    if (!group || !group->is_multicast()) {
        throw Error(std::errc::invalid_argument,
                    "bad address: a group is a number in 224.0.0.0/4 or ff00::/8, such as 239.1.2.3");
    }
    if (name.port == 0) throw Error(std::errc::invalid_argument, "bad address: a group's port cannot be 0");
    return *group;
}

GroupOptions checked(const GroupOptions& options) {
    require_argument(options.max_queued_bytes > 0, "max_queued_bytes must be positive");
    require_argument(options.receive_count > 0 && options.receive_count <= max_receive_count,
                     "receive_count must be from 1 to " + std::to_string(max_receive_count));
    GroupOptions copy = options;
    copy.transport = with_environment(options.transport);
    return copy;
}

} // namespace

GroupMember::GroupMember(std::shared_ptr<Loop> loop, Members& members, std::string_view address,
                         const GroupOptions& options)
    : members_(&members), loop_(std::move(loop)), address_(printable(address)), options_(options),
      calls_(*this, *loop_, options.max_queued_bytes) {}

void GroupMember::join(Fabrics& fabrics) try {
    members_->require_open_session();
    options_ = checked(options_);
    open_link(fabrics, parse_group(address_));
    max_size_ = link_->max_size();
    members_->join(shared_from_this());
} catch (const Error& error) {
    throw in_context("join " + address_, error);
}

void GroupMember::open_link(Fabrics& fabrics, const Address& group) {
    const StandardDescriptorGuard guard;
    const std::string& chosen_interface = options_.network_interface;
    const NetworkInterface outgoing_interface = chosen_interface.empty()
                                                    ? UdpSocket::interface_towards(*loop_, group)
                                                    : find_interface(chosen_interface, group.family());
    const GroupSettings settings{options_, group, outgoing_interface};
    // Members on different transports do not hear each other, so only the one that every machine has will do.
    if (options_.transport == Transport::automatic) {
        options_.transport = fallback_transport();
        fallback_reason_ = "a group uses UDP unless it is given a transport, so that all members hear each other";
    }
    link_ = fabrics.get(options_.transport).join(settings, *this);
}

void GroupMember::on_join(Completion& joined) {
    if (loop_->is_stopped()) return;
    const Completion former = std::exchange(on_join_, std::move(joined)); // its captures may own this member
    wake();
}

void GroupMember::recv(OnMessage& on_message) {
    if (options_.send_only) throw Error(std::errc::not_supported, "group " + address_ + ": this member is send_only");
    if (!is_open()) return;
    wake();
    const auto previous =
        std::exchange(on_message_, on_message ? std::make_shared<OnMessage>(std::move(on_message)) : nullptr);
}

void GroupMember::set_referenced(bool is_referenced) {
    is_referenced_ = is_referenced;
    update_holding();
}

void GroupMember::wake() {
    update_holding();
    loop_->schedule(*this);
}

void GroupMember::update_holding() {
    if (!members_) return;
    const bool has_callbacks = on_join_ || calls_.has_due();
    const bool is_quiet = is_open() && !has_callbacks && waiting_.empty() && link_->is_drained();
    members_->set_holding(*this, is_referenced_ || !is_quiet);
}

Error GroupMember::check_send(std::size_t size) const {
    if (!is_open()) return {Errc::closed, "this member has left"};
    if (size > max_size_) {
        return {std::errc::message_size,
                "a message of " + describe_size(size) + " is over the group's max_size of " + describe_size(max_size_)};
    }
    return calls_.limits().check_room();
}

Error GroupMember::about_group(std::string_view prefix, const Error& error) const noexcept try {
    return in_context(std::string(prefix) + address_, error);
} catch (const std::bad_alloc&) {
    return error;
}

void GroupMember::send(Bytes message, Completion& done) {
    loop_->require_usable();
    if (loop_->is_stopped()) return;
    const bool has_callback = static_cast<bool>(done);
    try {
        start_send(message, done);
    } catch (const std::bad_alloc&) {
        if (has_callback) throw;
        calls_.fail_without_callback(about_group("send to group ", no_memory()));
    }
    wake();
}

void GroupMember::start_send(Bytes message, Completion& done) {
    auto operation = std::make_unique<Operation>(Operation::Kind::send);
    operation->done = std::move(done);
    Error refusal = check_send(message.size());
    if (!refusal) refusal = allocate_block(*operation, message.size());
    if (refusal) {
        operation->error = about_group("send to group ", refusal);
        calls_.refuse(std::move(operation));
        return;
    }
    copy_bytes(operation->block->data(), message);
    calls_.limits().charge(*operation, message.size(), message.size());
    const bool is_idle = waiting_.empty();
    waiting_.push(std::move(operation));
    if (is_idle) send_waiting();
}

void GroupMember::send_waiting() {
    for (int step = 0; is_joined_ && !has_failed_ && !waiting_.empty(); ++step) {
        if (step == max_sends_per_run) {
            wake();
            return;
        }
        bool is_sent = false;
        const Error failure = failure_of([&] { is_sent = link_->try_send(waiting_.front()->block->bytes()); });
        if (!is_sent && !failure) return;
        complete(waiting_.pop(), failure);
    }
}

/// A send with a callback counts as queued until that has run.
void GroupMember::complete(OperationPtr operation, const Error& error) {
    operation->block.reset();
    if (error) operation->error = about_group("send to group ", error);
    if (operation->done) {
        calls_.finish(std::move(operation));
        return;
    }
    calls_.limits().release(*operation);
    if (error) calls_.fail_without_callback(operation->error);
}

void GroupMember::close() noexcept {
    if (!is_open()) return;
    is_leaving_ = true;
    arrivals_.clear();
    wake();
    const Error failure = failure_of([this] {
        leaving_timer_ = std::make_unique<Timer>(*loop_, [this] {
            on_end({std::errc::timed_out,
                    "what was queued had not gone out " + describe_time(time_to_leave) + " after leave"});
        });
    });
    if (failure) {
        on_end(failure);
        return;
    }
    leaving_timer_->start(time_to_leave);
}

void GroupMember::on_joined() {
    is_joined_ = true;
    if (link_) wake(); // else `join` has yet to return
}

void GroupMember::on_datagram(Bytes message, std::string sender) {
    if (is_leaving_ || arrivals_.size() >= options_.receive_count) return;
    BlockPtr copy = copy_to_block(message);
    if (!copy) return; // like any datagram that finds no room
    failure_of([&] { arrivals_.push_back({std::move(copy), std::move(sender)}); });
    wake();
}

void GroupMember::on_end(const Error& error) {
    calls_.outcome().note(about(error));
    has_failed_ = true;
    wake();
}

void GroupMember::run() noexcept {
    if (link_) send_waiting();
    if (is_joined_ && on_join_) calls_.guard([this] { std::exchange(on_join_, {})({}); });
    calls_.take_turns([] {}, [this] { return deliver_next_message(); });
    if (loop_->is_inherited()) {
        wake(); // a callback has forked
        return;
    }
    const bool has_finished_leaving = link_ && is_leaving_ && waiting_.empty() && link_->is_drained();
    if (has_finished_leaving || (link_ && has_failed_)) end();

    const bool can_deliver = link_ && on_message_ && !arrivals_.empty();
    if (can_deliver || calls_.has_due()) {
        wake();
    } else if (link_) {
        update_holding();
    } else {
        run_last_callbacks();
    }
}

bool GroupMember::deliver_next_message() {
    const auto on_message = on_message_;
    if (!on_message || arrivals_.empty() || has_failed_) return false;
    Arrival arrival = std::move(arrivals_.front());
    arrivals_.pop_front();
    calls_.guard([&] { (*on_message)(Internals::buffer(std::move(arrival.message)), arrival.sender); });
    return true;
}

void GroupMember::end() {
    link_.reset();
    leaving_timer_.reset();
    arrivals_.clear();
    while (!waiting_.empty()) {
        OperationPtr operation = waiting_.pop();
        // `on_close` speaks for those without a callback.
        if (operation->done) {
            complete(std::move(operation), calls_.outcome().error());
        } else {
            calls_.limits().release(*operation);
            calls_.outcome().note_lost_work();
        }
    }
}

void GroupMember::run_last_callbacks() {
    if (Members* members = std::exchange(members_, nullptr)) {
        calls_.note_over();
        if (!calls_.has_on_close()) calls_.log_unheard_end();
        members->leave(*this);
    }
    const auto on_message = std::move(on_message_);
    if (on_join_ && !is_joined_) {
        const auto left_early = [this] { return about({Errc::closed, "left before it was joined"}); };
        const Error unjoined = calls_.outcome().error() ? calls_.outcome().error() : or_no_memory(left_early);
        calls_.guard([&] { std::exchange(on_join_, {})(unjoined); });
    }
    calls_.call_on_close();
}

void GroupMember::abandon() noexcept {
    link_.reset();
    leaving_timer_.reset();
    arrivals_.clear();
    calls_.note_over();
    members_ = nullptr;
}

void GroupMember::drop_callbacks() noexcept {
    const OperationQueue waiting(std::move(waiting_));
    const auto on_join = std::move(on_join_);
    const auto on_message = std::move(on_message_);
    calls_.drop_callbacks();
}

} // namespace uvrdma::detail
