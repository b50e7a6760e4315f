using System;
using System.Runtime.InteropServices;
using System.Text;
using static Uvrdma.OptionValue;

namespace Uvrdma
{
    /// <summary>Settings of Listen and ConnectAsync, and of the endpoints that they give.</summary>
    public sealed class Options
    {
        private const long LongestArray = 0x7FFFFFC7;

        private Transport transport;
        private Protocol protocol;
        private TimeSpan timeout = TimeSpan.FromSeconds(10);
        private TimeSpan closeTimeout = TimeSpan.FromSeconds(30);
        private long maxMessageSize = 64 << 20;
        private long maxQueuedBytes = 64 << 20;
        private string sourceAddress;
        private TimeSpan? ackTimeout;
        private int maxHandshakes = 1024;
        private int receiveSize = 4096;
        private int receiveCount = 16;
        private TimeSpan? speakFirstAfter;

        /// <summary>Forces a transport. If that one fails, no other is tried.</summary>
        public Transport Transport
        {
            get { return transport; }
            set { transport = Named(value, nameof(Transport)); }
        }

        /// <summary>What is spoken on the connection. Both sides must choose the same.</summary>
        public Protocol Protocol
        {
            get { return protocol; }
            set { protocol = Named(value, nameof(Protocol)); }
        }

        /// <summary>The time for all of a connect, or for each stage of a listener's handshake.</summary>
        public TimeSpan Timeout
        {
            get { return timeout; }
            set { timeout = Positive(value, nameof(Timeout)); }
        }

        /// <summary>The time after which a close gives up and aborts.</summary>
        public TimeSpan CloseTimeout
        {
            get { return closeTimeout; }
            set { closeTimeout = Positive(value, nameof(CloseTimeout)); }
        }

        /// <summary>Bytes for the peer's Endpoint.PrivateData: at most 32, or 56 with the plain protocol.</summary>
        public byte[] PrivateData { get; set; }

        /// <summary>
        /// The largest message that this side accepts, which must fit an array. With the plain protocol, ReceiveSize
        /// takes its place.
        /// </summary>
        public long MaxMessageSize
        {
            get { return maxMessageSize; }
            set
            {
                string rule = $"be from 1 to {LongestArray}, the length of the longest array";
                maxMessageSize = Require(value > 0 && value <= LongestArray, value, nameof(MaxMessageSize), rule);
            }
        }

        /// <summary>
        /// Operations fail while an endpoint's queue holds this much: 512 bytes for each, and the arrays that reads
        /// make. Your own memory and the oldest operation do not count.
        /// </summary>
        public long MaxQueuedBytes
        {
            get { return maxQueuedBytes; }
            set { maxQueuedBytes = Positive(value, nameof(MaxQueuedBytes)); }
        }

        /// <summary>For connecting only: the local IP address to connect from, with or without a port.</summary>
        public string SourceAddress
        {
            get { return sourceAddress; }
            set
            {
                bool isValid = value == null || (value.Length > 0 && value.IndexOf('\0') < 0);
                if (!isValid)
                {
                    throw new ArgumentException("SourceAddress must be an IP address, or null", nameof(SourceAddress));
                }
                sourceAddress = value;
            }
        }

        /// <summary>
        /// The IP traffic class (DSCP and ECN bits), by which RoCE networks choose the lossless queue. On InfiniBand
        /// and RoCE, a listener without a class uses that of each client.
        /// </summary>
        public byte? TrafficClass { get; set; }

        /// <summary>On InfiniBand and RoCE, the time after which the device repeats a packet.</summary>
        public TimeSpan? AckTimeout
        {
            get { return ackTimeout; }
            set { ackTimeout = value.HasValue ? Positive(value.Value, nameof(AckTimeout)) : value; }
        }

        /// <summary>
        /// On TCP, forces CRC32C checksums on or off. If one side forces them on, they are on. If neither side sets
        /// this, two uvrdma programs on the framed protocol use them, except on loopback.
        /// </summary>
        public bool? Crc { get; set; }

        /// <summary>For listening only: how many connections may be in their handshake at once.</summary>
        public int MaxHandshakes
        {
            get { return maxHandshakes; }
            set { maxHandshakes = Positive(value, nameof(MaxHandshakes)); }
        }

        /// <summary>On the plain protocol, the size of each receive buffer, and so of the largest message.</summary>
        public int ReceiveSize
        {
            get { return receiveSize; }
            set { receiveSize = Positive(value, nameof(ReceiveSize)); }
        }

        /// <summary>On the plain protocol, the number of receive buffers.</summary>
        public int ReceiveCount
        {
            get { return receiveCount; }
            set { receiveCount = Positive(value, nameof(ReceiveCount)); }
        }

        /// <summary>
        /// For listening on the plain protocol only. On iWARP, a server's operations wait for the client's first
        /// message. If your clients expect the server to begin, set this to the longest time that it should wait.
        /// </summary>
        public TimeSpan? SpeakFirstAfter
        {
            get { return speakFirstAfter; }
            set
            {
                bool isValid = value == null || value >= TimeSpan.Zero;
                speakFirstAfter = Require(isValid, value, nameof(SpeakFirstAfter), "not be negative");
            }
        }

        /// <summary>
        /// For connecting on the software transport only. It asks for iWARP's peer-to-peer mode, in which a server on
        /// the plain protocol may send first. Beware of a server on Linux's siw: its kernel fails if such a client
        /// hangs up during the handshake.
        /// </summary>
        public bool PeerToPeer { get; set; }

        /// <summary>Keeps a connection within one host off shared memory.</summary>
        public bool DisableSharedMemory { get; set; }

        /// <summary>A copy that the caller's later changes do not reach. Null gives the defaults.</summary>
        internal static Options CopyOf(Options options)
        {
            if (options == null) return new Options();
            var copy = (Options)options.MemberwiseClone();
            copy.PrivateData = (byte[])copy.PrivateData?.Clone();
            return copy;
        }

        /// <summary>Runs a native call with the C form of these options, which is valid during the call.</summary>
        internal int PassTo(Func<NativeOptions, int> call)
        {
            byte[] sourceText = SourceAddress == null ? null : Encoding.UTF8.GetBytes(SourceAddress + '\0');
            using (var source = new PinnedArray(sourceText))
            using (var privateData = new PinnedArray(PrivateData))
            {
                return call(ToNative(source, privateData));
            }
        }

        private NativeOptions ToNative(PinnedArray source, PinnedArray privateData) => new NativeOptions
        {
            struct_size = (UIntPtr)Marshal.SizeOf<NativeOptions>(),
            transport = Transport,
            plain = Protocol == Protocol.Plain ? 1 : 0,
            timeout_ms = Milliseconds(Timeout),
            close_timeout_ms = Milliseconds(CloseTimeout),
            max_message_size = (ulong)MaxMessageSize,
            max_queued_bytes = (UIntPtr)MaxQueuedBytes,
            source_address = source.Address,
            receive_size = (UIntPtr)ReceiveSize,
            receive_count = (UIntPtr)ReceiveCount,
            traffic_class = TrafficClass ?? 0,
            ack_timeout_us = AckTimeout.HasValue ? Microseconds(AckTimeout.Value) : 0,
            speak_first_after_ms = SpeakFirstAfter.HasValue ? MillisecondsOrNegative(SpeakFirstAfter.Value) : 0,
            private_data = privateData.Address,
            private_data_size = privateData.Size,
            max_handshakes = (UIntPtr)MaxHandshakes,
            crc = Crc == true ? 1 : 0,
            peer_to_peer = PeerToPeer ? 1 : 0,
            disable_shared_memory = DisableSharedMemory ? 1 : 0,
            has_traffic_class = TrafficClass.HasValue ? 1 : 0,
            disable_crc = Crc == false ? 1 : 0,
        };
    }
}
