using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>One connection. An array that is given to a call must be left alone until its task ends.</summary>
    public sealed class Endpoint : IDisposable
    {
        private readonly Session session;
        private readonly Native.ReceiveCallback onMessage;
        private readonly Queue<TaskCompletionSource<byte[]>> receivers = new Queue<TaskCompletionSource<byte[]>>();
        private IntPtr handle;
        private bool hasEnded;
        private Exception failure;

        private delegate int Operation(IntPtr endpoint, IntPtr data, UIntPtr size, Native.DoneCallback done);

        internal Endpoint(Session owner, IntPtr native)
        {
            session = owner;
            handle = native;
            onMessage = OnMessage;
            session.Loop.Callbacks.Add(onMessage);
            Transport = Native.uvrdma_transport(handle);
            PeerAddress = Marshal.PtrToStringAnsi(Native.uvrdma_peer_address(handle));
        }

        /// <summary>What carries this connection.</summary>
        public Transport Transport { get; }
        /// <summary>The peer's address, as "host:port".</summary>
        public string PeerAddress { get; }

        /// <summary>Sends one message.</summary>
        public Task SendAsync(byte[] message) =>
            RunWithPinned(message,
                (native, data, size, done) => Native.uvrdma_send(native, data, size, done, IntPtr.Zero));

        /// <summary>Writes to the start of the peer's memory. A later message or read sees it.</summary>
        public Task WriteAsync(RemoteKey target, byte[] bytes) =>
            RunWithPinned(bytes,
                (native, data, size, done) => Native.uvrdma_write(native, ref target, data, size, done, IntPtr.Zero));

        /// <summary>Reads all of the peer's memory that the key names.</summary>
        public Task<byte[]> ReadAsync(RemoteKey source) =>
            RunWithPinned(new byte[source.Size],
                (native, data, size, done) => Native.uvrdma_read(native, ref source, data, size, done, IntPtr.Zero));

        /// <summary>The next message, or null after a graceful close. Until asked, messages wait.</summary>
        public Task<byte[]> ReceiveAsync() => session.Loop.Start<byte[]>(result =>
        {
            IntPtr native = HandleIn(session);
            receivers.Enqueue(result);
            if (hasEnded) EndReceivers();
            else Native.uvrdma_recv_start(native, onMessage, IntPtr.Zero);
        });

        /// <summary>Sends all that is queued and ends the connection. It fails unless the end is graceful.</summary>
        public Task CloseAsync() => RunWithPinned(new byte[0], (native, data, size, done) => Close(done));

        /// <summary>Closes, and does not wait.</summary>
        public void Dispose() => session.Loop.Post(() => Close(null));

        /// <summary>The native handle. Throws if the endpoint is closed, or belongs to another session.</summary>
        internal IntPtr HandleIn(Session expected)
        {
            if (expected != session) throw new ArgumentException("the endpoint belongs to another session");
            if (handle == IntPtr.Zero) throw new ObjectDisposedException(nameof(Endpoint));
            return handle;
        }

        private int Close(Native.DoneCallback closed)
        {
            Native.uvrdma_close(handle, closed, IntPtr.Zero);
            handle = IntPtr.Zero;
            session.Loop.Callbacks.Remove(onMessage);
            EndReceivers();
            return 0;
        }

        /// <summary>Starts an operation on the loop, and keeps the array pinned until it is done.</summary>
        private Task<byte[]> RunWithPinned(byte[] bytes, Operation start) => session.Loop.Start<byte[]>(result =>
        {
            IntPtr native = HandleIn(session);
            var size = (UIntPtr)bytes.Length;
            GCHandle pin = GCHandle.Alloc(bytes, GCHandleType.Pinned);
            Native.DoneCallback done = null;
            done = (status, _) =>
            {
                session.Loop.Callbacks.Remove(done);
                pin.Free();
                if (status < 0) result.SetException(Native.Failure(status));
                else result.SetResult(bytes);
            };
            session.Loop.Callbacks.Add(done);
            int refusal = start(native, pin.AddrOfPinnedObject(), size, done);
            if (refusal < 0) done(refusal, IntPtr.Zero);
        });

        private void OnMessage(IntPtr endpoint, int status, IntPtr data, UIntPtr size, IntPtr user)
        {
            if (status < 0)
            {
                if (status != Native.EndOfFile) failure = Native.Failure(status);
                EndReceivers();
                return;
            }
            var message = new byte[(int)size];
            Marshal.Copy(data, message, 0, message.Length);
            receivers.Dequeue().SetResult(message);
            if (receivers.Count == 0) Native.uvrdma_recv_stop(endpoint);
        }

        private void EndReceivers()
        {
            hasEnded = true;
            while (receivers.Count > 0)
            {
                if (failure != null) receivers.Dequeue().SetException(failure);
                else receivers.Dequeue().SetResult(null);
            }
        }
    }
}
