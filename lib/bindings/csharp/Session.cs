using System;
using System.Collections.Generic;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>Owns listeners, endpoints and regions. All of them may be used from any thread.</summary>
    public sealed class Session : IDisposable
    {
        /// <summary>Starts the session's thread.</summary>
        public Session()
        {
            Handle = Loop.Call(() =>
            {
                Native.Check(Native.uvrdma_session_open(Loop.Handle, IntPtr.Zero, out IntPtr made));
                return made;
            });
        }

        internal LoopThread Loop { get; } = new LoopThread();
        internal IntPtr Handle { get; }
        /// <summary>What is to be undone before the session closes. It belongs to the loop's thread.</summary>
        internal HashSet<Action> Closers { get; } = new HashSet<Action>();

        /// <summary>Connects to "host:port".</summary>
        public Task<Endpoint> ConnectAsync(string address) => Loop.Start<Endpoint>(result =>
        {
            Native.EndpointCallback done = null;
            done = (endpoint, status, _) =>
            {
                Loop.Callbacks.Remove(done);
                if (status < 0) result.SetException(Native.Failure(status));
                else result.SetResult(new Endpoint(this, endpoint));
            };
            Native.Check(Native.uvrdma_connect(Handle, address, IntPtr.Zero, done, IntPtr.Zero));
            Loop.Callbacks.Add(done);
        });

        /// <summary>Listens on "host:port" or ":port". Port 0 picks a free one.</summary>
        public Listener Listen(string address) => Loop.Call(() => new Listener(this, address));

        /// <summary>Lets peers that are given a key reach the array, which stays pinned meanwhile.</summary>
        public Region Expose(byte[] memory, Access access) => Loop.Call(() => new Region(this, memory, access));

        /// <summary>Closes everything gracefully, and waits for that.</summary>
        public void Dispose() => Loop.End(() =>
        {
            foreach (Action close in new List<Action>(Closers)) close();
            Native.uvrdma_session_close(Handle, null, IntPtr.Zero);
        });
    }
}
