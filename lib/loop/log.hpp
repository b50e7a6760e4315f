#pragma once

#include "loop/loop.hpp"

#include <uvrdma/error.hpp>

#include <string_view>

namespace uvrdma::detail {

/// Takes the errors that no callback reports to the user's `on_log`.
class Log final : public Task {
public:
    using Writer = Callback<void(std::string_view)>;

    explicit Log(Loop& loop) : loop_(loop) {}

    void set_writer(Writer write_line);
    void add(const Error& error) noexcept;

    void run() noexcept override;

private:
    void write_dropped_count() noexcept;
    void write(std::string_view line) noexcept;

    Loop& loop_;
    std::shared_ptr<Writer> write_line_; ///< It is shared, so that it survives being replaced while it runs.
    std::vector<Error> waiting_;
    std::size_t dropped_ = 0;
    bool is_writing_ = false;
};

} // namespace uvrdma::detail
