using System;
using System.IO;
using System.Runtime.InteropServices;

namespace Uvrdma
{
    /// <summary>What carries a connection.</summary>
    public enum Transport
    {
        /// <summary>For options only: what UVRDMA_TRANSPORT says, or else verbs first and then software.</summary>
        Automatic = 0,
        /// <summary>An RDMA device.</summary>
        Verbs = 1,
        /// <summary>iWARP on a TCP socket.</summary>
        Software = 2,
    }

    /// <summary>What is spoken on a connection.</summary>
    public enum Protocol
    {
        /// <summary>For two uvrdma programs. It adds flow control, large messages and a graceful close.</summary>
        Framed = 0,
        /// <summary>For a peer that does not use uvrdma. One send is one SEND operation, with no header.</summary>
        Plain = 1,
    }

    /// <summary>What peers may do with exposed memory.</summary>
    public enum Access
    {
        /// <summary>Read it.</summary>
        Read = 1,
        /// <summary>Write it.</summary>
        Write = 2,
        /// <summary>Both.</summary>
        ReadWrite = 3,
    }

    /// <summary>A failure, with a message that names the cause.</summary>
    public sealed class RdmaException : IOException
    {
        private readonly int status;
        private volatile bool isRead;

        internal RdmaException(int code, string message, byte[] privateData) : base(message)
        {
            status = code;
            PrivateData = privateData ?? Array.Empty<byte>();
        }

        /// <summary>The negative libuv error code.</summary>
        public int Status => NoteRead(status);
        /// <summary>The cause, in words.</summary>
        public override string Message => NoteRead(base.Message);
        /// <summary>The private data with which a listener has rejected a connect. Otherwise it is empty.</summary>
        public byte[] PrivateData { get; }

        /// <summary>The message, for the binding itself. This does not count as asking for it.</summary>
        internal string Cause => base.Message;
        /// <summary>Whether anyone has asked for the status or the message.</summary>
        internal bool IsRead => isRead;
        /// <summary>Runs on the finalizer's thread, if a task with this failure is collected unobserved.</summary>
        internal Action OnUnobserved { get; set; }

        private T NoteRead<T>(T value)
        {
            isRead = true;
            return value;
        }
    }

    /// <summary>Names a range of a peer's memory.</summary>
    [StructLayout(LayoutKind.Sequential)]
    public struct RemoteKey
    {
        private ulong address;
        private ulong size;
        private readonly uint rkey;
        private readonly Access access;

        /// <summary>The number of bytes.</summary>
        public long Size => (long)size;

        /// <summary>Reads the portable form.</summary>
        public static RemoteKey FromBytes(byte[] bytes)
        {
            Native.Check(Native.uvrdma_remote_key_from_bytes(bytes, (UIntPtr)bytes.Length, out RemoteKey key));
            return key;
        }

        /// <summary>The portable form.</summary>
        public byte[] ToBytes()
        {
            var bytes = new byte[Native.KeySize];
            Native.Check(Native.uvrdma_remote_key_to_bytes(ref this, bytes));
            return bytes;
        }

        /// <summary>The key to a part of this range.</summary>
        public RemoteKey Slice(long offset, long length)
        {
            if (offset < 0 || length < 0 || length > Size - offset)
            {
                throw new ArgumentOutOfRangeException(nameof(length), "the slice does not fit the key");
            }
            RemoteKey part = this;
            part.address += (ulong)offset;
            part.size = (ulong)length;
            return part;
        }
    }
}
