#pragma once

#include "endpoint/description.hpp"
#include "loop/loop.hpp"
#include "session/secret.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail {

/// A client's side of proving a secret: the first request, on a link of its own that reaches no memory.
class Challenger final : public Task, private LinkEvents, public std::enable_shared_from_this<Challenger> {
public:
    /// `on_answer` runs from the loop, unless `stop` comes first. Throws an Error.
    Challenger(Loop& loop, std::shared_ptr<Secret> secret, std::string user_data, Callback<void()> on_answer);

    /// Throws an Error. In any case, `stop` must follow.
    void start(Fabric& fabric, const Address& peer, const std::optional<Address>& source, const Options& options);
    void stop() noexcept;
    bool has_reached_peer() const { return link_ && link_->has_reached_peer(); }

    /// Checks the listener's answer, and returns this side's proof. Otherwise it throws an Error, and notes in
    /// `description` what else the answer tells.
    std::string make_own_proof(Description& description) const;

    void run() noexcept override;

private:
    void on_established(Bytes private_data) override;
    void on_rejected(Bytes private_data) override;
    void on_end(const Error& error) override;
    bool on_receive(Bytes /*bytes*/, std::size_t /*placed*/) override { return true; }
    MutableBytes direct_target(Bytes /*start*/, std::size_t /*size*/) override { return {}; }
    void on_complete(WorkPtr /*work*/) override {}

    Loop& loop_;
    std::shared_ptr<Secret> secret_;
    protocol::Challenge challenge_;
    Callback<void()> on_answer_;
    LinkPtr link_;
    // One of these three is the answer.
    bool was_accepted_ = false;
    std::string rejection_;
    Error failure_;
};

} // namespace uvrdma::detail
