#include "group/group_member.hpp"

#include "base/errors.hpp"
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

GroupMember::GroupMember(std::shared_ptr<Loop> loop, Members& members, std::string_view address)
    : members_(&members), loop_(std::move(loop)), address_(printable(address)) {}

void GroupMember::join(Fabrics& fabrics, const GroupOptions& options) try {
    members_->require_open_session();
    options_ = checked(options);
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

void GroupMember::on_close(Completion& closed) {
    if (loop_->is_stopped()) return;
    const Completion former = std::exchange(on_close_, std::move(closed));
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
    const bool has_callbacks = on_join_ || !finished_.empty();
    const bool is_quiet = is_open() && !has_callbacks && waiting_.empty() && link_->is_drained();
    members_->set_holding(*this, is_referenced_ || !is_quiet);
}

Error GroupMember::check_send(std::size_t size) const {
    if (!is_open()) return {Errc::closed, "this member has left"};
    if (size > max_size_) {
        return {std::errc::message_size,
                "a message of " + describe_size(size) + " is over the group's max_size of " + describe_size(max_size_)};
    }
    if (queued_bytes_ < options_.max_queued_bytes) return {};
    return {std::errc::no_buffer_space,
            describe_size(queued_bytes_) + " are queued: wait for callbacks, or raise max_queued_bytes"};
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
        fail_send_without_callback(about_group("send to group ", no_memory()));
    }
    wake();
}

void GroupMember::start_send(Bytes message, Completion& done) {
    auto operation = std::make_unique<Operation>(Operation::Kind::send);
    operation->done = std::move(done);
    if (const Error error = check_send(message.size())) {
        complete(std::move(operation), error);
        return;
    }
    operation->block = copy_to_block(message);
    if (!operation->block) {
        complete(std::move(operation), out_of_memory(message.size()));
        return;
    }
    operation->charge = Operation::fixed_cost + message.size();
    queued_bytes_ += operation->charge;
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
    if (!operation->done) {
        queued_bytes_ -= operation->charge;
        if (error) fail_send_without_callback(operation->error);
    } else if (operation->charge == 0) {
        finished_.push_refusal(std::move(operation));
    } else {
        finished_.push(std::move(operation));
    }
}

void GroupMember::fail_send_without_callback(const Error& error) noexcept {
    if (!members_) {
        outcome_.log_loss(*loop_, error);
        return;
    }
    if (!is_open()) loop_->log(error, Urgency::routine); // the end is still to be told, with its first cause
    outcome_.note(error);
    outcome_.note_lost_work();
    close();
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
    outcome_.note(about_group("group ", error));
    has_failed_ = true;
    wake();
}

template <class Call> void GroupMember::guard(Call&& call) noexcept {
    const Error error = failure_of(call);
    if (!error) return;
    if (members_) outcome_.note_logged(error);
    outcome_.log_loss(*loop_, error);
    has_failed_ = true;
}

void GroupMember::run() noexcept {
    if (link_) send_waiting();
    call_user();
    if (loop_->is_inherited()) {
        wake(); // a callback has forked
        return;
    }
    const bool has_finished_leaving = link_ && is_leaving_ && waiting_.empty() && link_->is_drained();
    if (has_finished_leaving || (link_ && has_failed_)) end();

    const bool can_deliver = link_ && on_message_ && !arrivals_.empty();
    if (can_deliver || !finished_.empty()) {
        wake();
    } else if (link_) {
        update_holding();
    } else {
        run_last_callbacks();
    }
}

void GroupMember::call_user() {
    if (is_joined_ && on_join_) guard([this] { std::exchange(on_join_, {})({}); });
    finished_.take_turns([] {}, [this] { call_first_callback(); }, [this] { return deliver_next_message(); });
}

void GroupMember::call_first_callback() {
    queued_bytes_ -= finished_.first().charge;
    guard([this] { finished_.call_first(); });
}

bool GroupMember::deliver_next_message() {
    const auto on_message = on_message_;
    if (!on_message || arrivals_.empty() || has_failed_) return false;
    Arrival arrival = std::move(arrivals_.front());
    arrivals_.pop_front();
    guard([&] { (*on_message)(Internals::buffer(std::move(arrival.message)), arrival.sender); });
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
            complete(std::move(operation), outcome_.error());
        } else {
            outcome_.note_lost_work();
        }
    }
}

void GroupMember::run_last_callbacks() {
    if (Members* members = std::exchange(members_, nullptr)) {
        if (!on_close_) log_unheard_end();
        members->leave(*this);
    }
    const auto on_message = std::move(on_message_);
    if (on_join_ && !is_joined_) {
        const auto left_early = [this] { return about_group("group ", {Errc::closed, "left before it was joined"}); };
        const Error unjoined = outcome_.error() ? outcome_.error() : or_no_memory(left_early);
        guard([&] { std::exchange(on_join_, {})(unjoined); });
    }
    if (on_close_ && !loop_->is_stopped()) guard([this] { std::exchange(on_close_, {})(outcome_.error()); });
}

void GroupMember::abandon() noexcept {
    link_.reset();
    leaving_timer_.reset();
    arrivals_.clear();
    members_ = nullptr;
}

void GroupMember::drop_callbacks() noexcept {
    const OperationQueue waiting(std::move(waiting_));
    const OperationQueue finished = finished_.take_all();
    const auto on_join = std::move(on_join_);
    const auto on_message = std::move(on_message_);
    const auto on_close = std::move(on_close_);
}

} // namespace uvrdma::detail
