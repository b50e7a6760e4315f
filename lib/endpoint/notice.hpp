#pragma once

#include "base/pool.hpp"

#include <uvrdma/endpoint.hpp>

namespace uvrdma::detail {

struct Operation;

/// A callback of the user's, with the error that it will get. It is made in advance, so that it can be queued when no
/// memory is left.
struct Notice : Pooled {
    virtual ~Notice() = default;

    /// Throws what the callback throws.
    virtual void call() = 0;
    virtual Operation* as_operation() { return nullptr; }

    Notice* next = nullptr;
    Error error;
};

using NoticePtr = std::unique_ptr<Notice>;

struct CompletionNotice final : Notice {
    explicit CompletionNotice(Completion&& its_done) : done(std::move(its_done)) {}

    void call() override { done(error); }

    Completion done;
};

} // namespace uvrdma::detail
