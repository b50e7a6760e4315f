#pragma once

#include "stream.hpp"

namespace rsocket {

/// The stream is null if there is an error.
using StreamCallback = uvrdma::Callback<void(const uvrdma::Error&, const std::shared_ptr<Stream>&)>;

/// Listens for rsocket clients. `on_stream` gets the stream of each, or the error for which one did not get in.
/// Of the `options`, those of the plain protocol and the private data are replaced.
uvrdma::Listener listen(uvrdma::Session& session, std::string_view address, StreamCallback on_stream,
                        uvrdma::Options options = {});

/// Connects to an rsocket server. `done` gets the stream, or an error. The `options` are treated as by `listen`.
void connect(uvrdma::Session& session, std::string_view address, StreamCallback done, uvrdma::Options options = {});

} // namespace rsocket
