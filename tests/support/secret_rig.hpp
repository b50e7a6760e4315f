#pragma once

#include "support/rig.hpp"

namespace test {

inline const std::string the_secret = "sixteen bytes...";
inline const std::string another_secret = "sixteen bytes..!";

/// The test suite of those that connect with a secret of their own. It is left out where `Setting::is_mixed`.
constexpr const char* connects_with_secret = "secret";

/// A rig whose two sessions have the same secret, and whose server keeps its log.
struct SecretRig : Rig {
    SecretRig() { give_secrets(the_secret, the_secret); }

    /// Replaces both sessions.
    void give_secrets(const std::optional<std::string>& servers, const std::optional<std::string>& clients) {
        server_session = std::make_unique<Session>(&loop, SessionOptions{.secret = servers});
        client_session = std::make_unique<Session>(&loop, SessionOptions{.secret = clients});
        server_session->on_log([this](std::string_view line) { log.emplace_back(line); });
    }

    std::vector<std::string> log;
};

} // namespace test
