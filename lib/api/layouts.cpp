#include "api/layouts.hpp"

#include <uvrdma/error.hpp>
#include <uvrdma/version.h>

namespace uvrdma::detail {

void refuse_unknown_fields(const void* options, std::size_t known_size, std::size_t given_size) {
    const auto* bytes = static_cast<const std::byte*>(options);
    for (std::size_t offset = known_size; offset < given_size; ++offset) {
        if (bytes[offset] == std::byte{0}) continue;
        throw Error(std::errc::invalid_argument, std::string("an option is set that uvrdma ") +
                                                     uvrdma_version_string() + " does not know: upgrade the library");
    }
}

} // namespace uvrdma::detail
