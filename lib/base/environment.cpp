#include "base/environment.hpp"

#include "base/errors.hpp"

#include <cctype>
#include <cstdlib>

namespace uvrdma::detail {

std::string word_in_environment(const char* name) {
    const char* setting = std::getenv(name);
    std::string word;
    for (const char typed : std::string_view(setting ? setting : "")) {
        const auto character = static_cast<unsigned char>(typed);
        if (std::isspace(character) == 0) word += static_cast<char>(std::tolower(character));
    }
    return word;
}

bool environment_allows_shared_memory() {
    const std::string word = word_in_environment("UVRDMA_SHARED_MEMORY");
    if (word.empty() || word == "on" || word == "1" || word == "yes" || word == "true") return true;
    if (word == "off" || word == "0" || word == "no" || word == "false") return false;
    throw Error(std::errc::invalid_argument, "UVRDMA_SHARED_MEMORY is \"" + printable(word) + "\": use on or off");
}

} // namespace uvrdma::detail
