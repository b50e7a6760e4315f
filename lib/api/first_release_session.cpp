// Programs that were built on the headers of release 0.1 call these, with options in that release's layout.
// Today's <uvrdma/session.hpp> gives the same names to inline calls, so the classes are declared again here.

#include <uvrdma/endpoint.hpp>
#include <uvrdma/group.hpp>
#include <uvrdma/listener.hpp>

#include <uv.h>

namespace uvrdma {

namespace detail {
class Connector;
class SessionCore;
} // namespace detail

class UVRDMA_API Attempt {
    std::weak_ptr<detail::Connector> connector_;
};

class UVRDMA_API Session {
public:
    explicit Session(uv_loop_t* loop, const SessionOptions& options);
    ~Session();
    Listener listen(std::string_view address, Callback<void(Endpoint)> on_endpoint, const Options& options);
    Attempt connect(std::string_view address, Callback<void(const Error&, Endpoint)> done, const Options& options);
    Group join(std::string_view address, const GroupOptions& options);

private:
    Session(uv_loop_t* loop, const SessionOptions& options, std::size_t end_of_fields);
    Listener listen_with_layout(std::string_view address, Callback<void(Endpoint)>& on_endpoint, const Options& options,
                                std::size_t end_of_fields);
    Attempt connect_with_layout(std::string_view address, Callback<void(const Error&, Endpoint)>& done,
                                const Options& options, std::size_t end_of_fields);
    Group join_with_layout(std::string_view address, const GroupOptions& options, std::size_t end_of_fields);

    std::shared_ptr<detail::SessionCore> core_;
};

using detail::end_offset;

Session::Session(uv_loop_t* loop, const SessionOptions& options)
    : Session(loop, options, end_offset(options, options.receive_budget)) {}

Listener Session::listen(std::string_view address, Callback<void(Endpoint)> on_endpoint, const Options& options) {
    return listen_with_layout(address, on_endpoint, options, end_offset(options, options.peer_to_peer));
}

Attempt Session::connect(std::string_view address, Callback<void(const Error&, Endpoint)> done,
                         const Options& options) {
    return connect_with_layout(address, done, options, end_offset(options, options.peer_to_peer));
}

Group Session::join(std::string_view address, const GroupOptions& options) {
    return join_with_layout(address, options, end_offset(options, options.hop_limit));
}

} // namespace uvrdma
