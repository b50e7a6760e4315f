#pragma once

#include "transport/link.hpp"

namespace test {

/// A link that does nothing. A fuzz target overrides the calls that it cares about.
struct InertLink : uvrdma::detail::Link {
    void destroy() noexcept override {}
    const uvrdma::detail::LinkFacts& facts() const override { return own_facts; }
    void hand_to(uvrdma::detail::LinkEvents& /*events*/) override {}
    void post(uvrdma::detail::WorkPtr /*work*/) override {}
    void push() override {}
    void disconnect() override {}
    void note_framed_peer(bool /*has_device*/) override {}
    void check_alive() override {}

    uvrdma::detail::LinkFacts own_facts;

protected:
    ~InertLink() = default;
};

} // namespace test
