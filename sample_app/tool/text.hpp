#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tool {

/// Returns `text` without the blanks around it.
std::string trim(std::string_view text);

/// Returns the parts between the separators, including empty ones. There is always at least one.
std::vector<std::string> split(const std::string& text, const std::string& separator);
std::string join(const std::vector<std::string>& parts, const std::string& separator);

std::string in_quotes(std::string_view text);

/// Makes a user's or a peer's text safe to print. Each byte of a control character, and each byte that is not
/// UTF-8, becomes a question mark.
std::string printable(std::string_view text);

} // namespace tool
