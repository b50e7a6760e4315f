#pragma once

// The habits of hardware drivers, as read from the sources of rdma-core and Linux. None was seen on an adapter.

#include <array>
#include <cerrno>
#include <cstdint>
#include <string_view>

namespace shim {

/// What the driver does with a queue pair's wish for inline data.
enum class Inlining {
    refuses,               ///< Past the limit, it fails with EINVAL.
    refuses_without_errno, ///< Past the limit, it fails and leaves errno alone.
    rounds_up,             ///< As `refuses`, and it grants all that fits its request size.
    grants_limit,          ///< As `refuses`, and it always grants the limit.
    pretends,              ///< It grants any size, and then fetches the bytes through their lkey.
    cuts,                  ///< Past the limit, it succeeds and grants the limit.
};

/// What `ibv_query_qp` gives as the outgoing read depth.
enum class DepthQuery { right, power_of_two, zero, incoming };
/// The depths in a connection request.
enum class RequestDepths { right, incoming_left_out, device_limits };
/// The depths in an iWARP ESTABLISHED event.
enum class EstablishedDepths { right, swapped, zero };

/// What the driver does about memory windows of type 2.
enum class Windows {
    none,     ///< It cannot make one, although the device underneath goes on claiming them.
    unusable, ///< It makes one, and refuses to bind it.
    real,     ///< Unlike those of rxe, they open only what they are bound to.
};

struct Profile {
    std::string_view name;
    bool is_iwarp = false; ///< It is laid over siw if so, and else over rxe.
    std::uint32_t max_inline = 0;
    Inlining inlining = Inlining::refuses;
    // A limit of 0 leaves that of the device underneath.
    int max_send_pieces = 0;
    int max_read_pieces = 0;
    int max_incoming_reads = 0;
    int max_outgoing_reads = 0;
    bool has_atomics = false;
    DepthQuery query = DepthQuery::right;
    RequestDepths request = RequestDepths::right;
    EstablishedDepths established = EstablishedDepths::right;
    int post_after_close = 0; ///< What such a post returns.
    bool locks_rings = false;
    bool takes_list_of_operations = false;
    Windows windows = Windows::none;
    /// It refuses to register memory for relaxed ordering, which it should ignore.
    bool refuses_optional_access = false;
    /// Peers name memory by the address that it was registered under. With this, local requests do not.
    bool wants_real_local_addresses = false;
    /// A peer's write with immediate data gets the opcode of a message.
    bool reports_writes_as_messages = false;
    /// A connect that nobody has answered ends as a rejection, with its own request as the private data.
    bool echoes_request = false;
    /// In a chain of one write and one send of 16 bytes, the write is never inline.
    bool fuses_write_and_send = false;
    /// A completion of the send queue keeps the length that the caller's array had.
    bool leaves_lengths_alone = false;
    std::uint32_t vendor_id = 0;
};

// Where a driver serves several generations, this is the one with the tightest limits.
inline constexpr std::array profiles{
    Profile{.name = "mlx5",
            .max_inline = 316,
            .inlining = Inlining::rounds_up,
            .has_atomics = true,
            .query = DepthQuery::power_of_two,
            .locks_rings = true,
            .takes_list_of_operations = true,
            .windows = Windows::real},
    Profile{.name = "bnxt_re",
            .max_inline = 96,
            .inlining = Inlining::refuses_without_errno,
            .max_incoming_reads = 126,
            .max_outgoing_reads = 126,
            .locks_rings = true},
    Profile{.name = "irdma-roce",
            .max_inline = 101,
            .max_send_pieces = 13,
            .max_read_pieces = 13,
            .max_incoming_reads = 127,
            .max_outgoing_reads = 255,
            .locks_rings = true,
            .windows = Windows::real,
            .reports_writes_as_messages = true},
    Profile{.name = "irdma-iwarp",
            .is_iwarp = true,
            .max_inline = 48,
            .max_send_pieces = 3,
            .max_read_pieces = 1,
            .max_incoming_reads = 127,
            .max_outgoing_reads = 255,
            .query = DepthQuery::zero,
            .request = RequestDepths::incoming_left_out,
            .established = EstablishedDepths::swapped,
            .locks_rings = true,
            .echoes_request = true},
    Profile{.name = "cxgb4",
            .is_iwarp = true,
            .max_inline = 280,
            .inlining = Inlining::grants_limit,
            .max_send_pieces = 17, // siw refuses more than 6, so this also plays a driver that overstates it
            .max_read_pieces = 1,
            .max_incoming_reads = 32,
            .max_outgoing_reads = 32,
            .query = DepthQuery::zero,
            .post_after_close = -EINVAL,
            .fuses_write_and_send = true},
    Profile{.name = "erdma",
            .is_iwarp = true,
            .max_inline = 96,
            .max_send_pieces = 6,
            .max_read_pieces = 1,
            .max_incoming_reads = 128,
            .max_outgoing_reads = 128,
            .query = DepthQuery::incoming,
            .request = RequestDepths::device_limits,
            .established = EstablishedDepths::zero,
            .post_after_close = -EIO,
            .locks_rings = true},
    Profile{.name = "hns",
            .max_inline = 32,
            .inlining = Inlining::cuts,
            .max_send_pieces = 64,
            .has_atomics = true,
            .locks_rings = true,
            .takes_list_of_operations = true},
    Profile{.name = "hfi1",
            .max_inline = 0,
            .inlining = Inlining::cuts,
            .max_send_pieces = 96,
            .max_read_pieces = 96,
            .max_incoming_reads = 16,
            .max_outgoing_reads = 255,
            .has_atomics = true,
            .wants_real_local_addresses = true},
    Profile{.name = "mana",
            .max_inline = 256,
            .inlining = Inlining::pretends,
            .locks_rings = true,
            .windows = Windows::unusable,
            .refuses_optional_access = true,
            .leaves_lengths_alone = true,
            .vendor_id = 0x1414},
};

} // namespace shim
