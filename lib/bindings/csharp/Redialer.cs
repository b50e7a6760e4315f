using System;
using System.Threading;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>
    /// Keeps a connection to a server, and makes a new one each time that the last has ended. Nothing is replayed.
    /// Failed connects go to the session's log.
    /// </summary>
    public sealed class Redialer : IDisposable
    {
        private readonly Session session;
        private readonly Native.EndpointCallback onEndpoint;
        private readonly Inbox<Endpoint> endpoints = new Inbox<Endpoint>();
        private readonly IntPtr handle;

        internal Redialer(Session owner, string address, Options options, int maxWaitingEndpoints = 4096)
        {
            session = owner;
            onEndpoint = (endpoint, status, _) =>
            {
                var server = new Endpoint(session, endpoint);
                if (endpoints.Count < maxWaitingEndpoints) endpoints.Put(server);
                else server.Close(null);
            };
            IntPtr made = IntPtr.Zero;
            Native.Check(options.PassTo(native =>
                Native.uvrdma_keep_connected(session.Handle, address, ref native, onEndpoint, IntPtr.Zero, out made)));
            handle = made;
            session.Redialers.Add(this);
        }

        /// <summary>
        /// The next endpoint, even one that has ended meanwhile, since it may hold messages. While 4,096 wait, each new
        /// connection is closed at once. If this is cancelled, the next call gets the endpoint.
        /// </summary>
        public Task<Endpoint> NextAsync(CancellationToken cancellationToken = default(CancellationToken)) =>
            session.Loop.Start<Endpoint>(cancellationToken, Cancellation.AtOnce, call => endpoints.Take(call));

        /// <summary>Connects no more. An endpoint that you have been given goes on.</summary>
        public void Dispose() => session.Loop.Post(Close);

        /// <summary>Belongs to the loop's thread.</summary>
        internal void Close()
        {
            if (!session.Redialers.Remove(this)) return;
            Native.uvrdma_attempt_cancel(handle);
            foreach (Endpoint unclaimed in endpoints.Clear()) unclaimed.Close(null);
            endpoints.End(new ObjectDisposedException(nameof(Redialer)));
        }
    }
}
