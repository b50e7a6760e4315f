#include "base/block.hpp"

#include <uvrdma/buffer.hpp>

namespace uvrdma {

void Buffer::release() noexcept {
    detail::BlockDeleter()(block_);
}

} // namespace uvrdma
