#pragma once

namespace test {

/// The operations of one lane finish in their order. Only that of messages waits while the peer has paused.
enum class Lane { messages, memory };

} // namespace test
