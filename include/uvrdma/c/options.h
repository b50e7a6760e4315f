/// @file
/// The settings. Include <uvrdma/uvrdma.h>, which states the rules of the C API.

#pragma once

#include <uvrdma/c/common.h>

// NOLINTBEGIN(modernize-*): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// What carries a connection or a group.
typedef enum {
    UVRDMA_TRANSPORT_AUTOMATIC = 0, ///< What `UVRDMA_TRANSPORT` says, or else the library chooses.
    UVRDMA_TRANSPORT_VERBS = 1,     ///< An RDMA device.
    UVRDMA_TRANSPORT_SOFTWARE = 2   ///< The library itself, on TCP or, for a group, on UDP.
} uvrdma_transport_t;

/// The name of a transport: "automatic", "verbs" or "software".
UVRDMA_API const char* uvrdma_transport_name(uvrdma_transport_t transport);

/// Settings of a session. Write `{.struct_size = sizeof options, ...}`: a field that is zero has its default.
/// A field that the running library does not know is refused, unless it is zero. Wherever a call takes options, NULL
/// stands for all defaults, and what they point to is copied.
typedef struct {
    size_t struct_size;            ///< Lets later releases add fields.
    uint64_t busy_poll_us;         ///< How long to keep polling an endpoint after its last activity.
    int64_t keep_alive_timeout_ms; ///< The time to notice a dead peer. A negative value means never.
    size_t receive_budget;         ///< How many bytes of unread messages all peers together may have waiting.
} uvrdma_session_options_t;

/// Settings of `uvrdma_listen` and `uvrdma_connect`, written like those of a session.
typedef struct {
    size_t struct_size;           ///< Lets later releases add fields.
    uvrdma_transport_t transport; ///< Forces a transport.
    int plain;                    ///< Chooses the plain protocol, for a peer that does not use uvrdma.
    uint64_t timeout_ms;          ///< The time for setting up a connection.
    uint64_t close_timeout_ms;    ///< The time after which a close aborts.
    uint64_t max_message_size;    ///< The largest message that this side accepts.
    size_t max_queued_bytes;      ///< Operations fail while the queue holds this much, not counting lent memory.
    const char* source_address;   ///< The local IP address to connect from.
    size_t receive_size;          ///< On the plain protocol, the size of each receive buffer.
    size_t receive_count;         ///< On the plain protocol, the number of receive buffers.
    uint8_t traffic_class;        ///< The IP traffic class.
    uint64_t ack_timeout_us;      ///< On InfiniBand and RoCE, the time after which the device repeats a packet.
    int64_t speak_first_after_ms; ///< How long a plain iWARP server waits for its client to begin. Negative means 0.
    const void* private_data;     ///< Bytes for the peer to see in the handshake.
    size_t private_data_size;     ///< Their number: at most 32, or 56 with the plain protocol.
    size_t max_handshakes;        ///< How many of a listener's connections may be in their handshake at once.
    int crc;                      ///< On TCP, forces CRC32C checksums on. By default they are on, except on loopback.
    int peer_to_peer;             ///< On the software transport, makes a client ask for iWARP's peer-to-peer mode.
    int disable_shared_memory;    ///< Keeps a connection within one host off shared memory.
    int has_traffic_class;        ///< Makes a `traffic_class` of 0 count, so that a listener ignores its clients'.
    int disable_crc;              ///< On TCP, forces the checksums off, unless the peer forces them on.
} uvrdma_options_t;

/// Settings of `uvrdma_share`, written like those of a session.
typedef struct {
    size_t struct_size; ///< Lets later releases add fields.
    int handed_only;    ///< Gives the share only the clients that `uvrdma_request_hand_to` names it for.
} uvrdma_share_options_t;

/// Settings of `uvrdma_join`, written like those of a session.
typedef struct {
    size_t struct_size;            ///< Lets later releases add fields.
    uvrdma_transport_t transport;  ///< UDP by default. Verbs reaches only the members that ask for it too.
    int send_only;                 ///< Joins only to send.
    const char* network_interface; ///< The name or an IP address of the interface to use.
    size_t receive_count;          ///< How many messages may wait for delivery.
    uint8_t hop_limit;             ///< The IP hop limit.
    size_t max_queued_bytes;       ///< Sends fail while this much waits behind the oldest message.
    int has_hop_limit;             ///< Makes a `hop_limit` of 0 count, which keeps messages on this host.
} uvrdma_group_options_t;

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
