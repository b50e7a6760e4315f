#include "channel.hpp"

#include <uvrdma/verbs.hpp>

#include <cstring>

namespace rsocket {
namespace {

using namespace uvrdma;

std::string to_bytes(const Message& message) {
    const std::uint32_t number = encode_message(message);
    return {reinterpret_cast<const char*>(&number), sizeof number};
}

} // namespace

Channel::Channel(const Endpoint& endpoint)
    : endpoint_(endpoint), has_immediates_(verbs::can_send_immediate(endpoint)) {}

void Channel::recv(const std::function<void(const Error&, const Message&)>& heard) const {
    endpoint_.recv([heard](Buffer bytes) {
        std::uint32_t number = 0;
        if (bytes.size() != sizeof number) {
            heard(violation("sent a message of " + std::to_string(bytes.size()) + " bytes"), {});
            return;
        }
        std::memcpy(&number, bytes.data(), sizeof number);
        heard({}, decode_message(number));
    });
    if (!has_immediates_) return;
    verbs::on_immediate(endpoint_, [heard](const verbs::Immediate& immediate) {
        const Message message = decode_message(immediate.value);
        if (message.kind == Kind::data && message.value != immediate.size) {
            heard(violation("announced another number of bytes than it wrote"), {});
            return;
        }
        heard({}, message);
    });
}

void Channel::send(const Message& message) const {
    if (has_immediates_) {
        verbs::write_with_immediate(endpoint_, RemoteKey(), Payload(), encode_message(message));
    } else {
        endpoint_.send(to_bytes(message));
    }
}

void Channel::write(const RemoteKey& place, std::span<const std::byte> bytes, const Message& message,
                    Completion done) const {
    if (has_immediates_) {
        verbs::write_with_immediate(endpoint_, place, bytes, encode_message(message), std::move(done));
    } else {
        endpoint_.write_and_notify(place, bytes, to_bytes(message), std::move(done));
    }
}

} // namespace rsocket
