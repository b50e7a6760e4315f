#pragma once

#include "transport/link.hpp"

namespace uvrdma::detail {

/// What the fences of a link read, where its peer may be Linux's siw. When that is busy, it answers an empty read with
/// the data that it sent last. So an adapter on iWARP names a landmark, and no fence goes before that is known.
class Fences {
public:
    void await_first_frame() { awaits_first_frame_ = true; }
    void note_first_frame(const std::optional<Landmark>& landmark) {
        awaits_first_frame_ = false;
        landmark_ = landmark;
    }

    /// See `Link::try_make_fence`.
    bool try_make(Work& read) {
        if (awaits_first_frame_) return false;
        make(read);
        return true;
    }

    /// The same for a fence that cannot wait.
    void make(Work& read) {
        read.body = landmark_ ? Bytes(&sink_, 1) : Bytes();
        read.remote_address = landmark_ ? landmark_->address : 0;
        read.rkey = landmark_ ? landmark_->rkey : rkey_of_nothing;
    }

private:
    std::optional<Landmark> landmark_;
    std::byte sink_{};
    bool awaits_first_frame_ = false;
};

} // namespace uvrdma::detail
