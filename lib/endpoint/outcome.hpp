#pragma once

#include "loop/loop.hpp"

namespace uvrdma::detail {

/// The error that ends an endpoint or a group, for its `on_close`. The first error counts, and is logged at most once.
class Outcome {
public:
    const Error& error() const { return error_; }

    void note(const Error& error) {
        if (!error_) error_ = error;
    }

    /// The same for an error that is in the log already.
    void note_logged(const Error& error) {
        if (error_) return;
        error_ = error;
        is_reported_ = true;
    }

    /// Someone else tells the user, so the log need not.
    void mark_reported() { is_reported_ = true; }

    void log_unless_reported(Loop& loop) noexcept {
        if (!error_ || is_reported_) return;
        is_reported_ = true;
        loop.log(error_);
    }

private:
    Error error_;
    bool is_reported_ = false;
};

} // namespace uvrdma::detail
