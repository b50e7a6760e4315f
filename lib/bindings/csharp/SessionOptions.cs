using System;
using System.Runtime.InteropServices;
using System.Threading;
using static Uvrdma.OptionValue;

namespace Uvrdma
{
    /// <summary>Settings of a session.</summary>
    public sealed class SessionOptions
    {
        private TimeSpan busyPoll;
        private TimeSpan keepAliveTimeout = TimeSpan.FromSeconds(30);
        private long receiveBudget = 1 << 30;
        private byte[] secret;

        /// <summary>How long to keep polling an endpoint after its last activity, before the thread sleeps.</summary>
        public TimeSpan BusyPoll
        {
            get { return busyPoll; }
            set { busyPoll = Require(value >= TimeSpan.Zero, value, nameof(BusyPoll), "not be negative"); }
        }

        /// <summary>
        /// The time within which a peer's dead host or link is noticed. It must be at least 4 s. Zero and
        /// Timeout.InfiniteTimeSpan mean never.
        /// </summary>
        public TimeSpan KeepAliveTimeout
        {
            get { return keepAliveTimeout; }
            set
            {
                bool isValid = value >= TimeSpan.Zero || value == Timeout.InfiniteTimeSpan;
                keepAliveTimeout = Require(isValid, value, nameof(KeepAliveTimeout), "not be negative");
            }
        }

        /// <summary>
        /// How many bytes of unread messages all peers together may have waiting. A framed connection takes at least
        /// 32 KiB of it, and a connection that does not fit is refused.
        /// </summary>
        public long ReceiveBudget
        {
            get { return receiveBudget; }
            set { receiveBudget = Positive(value, nameof(ReceiveBudget)); }
        }

        /// <summary>
        /// Unless it is null, the session connects and accepts only where the peer has the same secret. Give it 16 to
        /// 4,096 bytes that nobody can guess. It rules out the plain protocol. Connections on TCP are then encrypted,
        /// but not those in shared memory or on an RDMA device. <see cref="Endpoint.IsEncrypted"/> tells.
        /// </summary>
        public byte[] Secret
        {
            get { return secret; }
            set
            {
                if (value?.Length == 0) throw new ArgumentException("Secret must not be empty", nameof(Secret));
                secret = value;
            }
        }

        internal NativeSessionOptions ToNative() => new NativeSessionOptions
        {
            struct_size = (UIntPtr)Marshal.SizeOf<NativeSessionOptions>(),
            busy_poll_us = Microseconds(BusyPoll),
            keep_alive_timeout_ms = MillisecondsOrNegative(KeepAliveTimeout),
            receive_budget = (UIntPtr)ReceiveBudget,
        };
    }
}
