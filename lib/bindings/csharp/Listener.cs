using System;
using System.Threading;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>A listening port. It rejects new clients while 4,096 wait to be accepted.</summary>
    public sealed class Listener : IDisposable
    {
        private readonly Session session;
        private readonly int maxWaitingClients;
        private readonly Native.RequestCallback onRequest;
        private readonly Native.EndpointCallback onClient;
        private readonly Inbox<Endpoint> clients = new Inbox<Endpoint>();
        private readonly IntPtr handle;

        internal Listener(Session owner, string address, Options options, int maxWaitingClients = 4096)
        {
            session = owner;
            this.maxWaitingClients = maxWaitingClients;
            onRequest = Answer;
            onClient = (endpoint, status, _) => clients.Put(new Endpoint(session, endpoint));
            IntPtr made = IntPtr.Zero;
            Native.Check(options.PassTo(native =>
                Native.uvrdma_listen(session.Handle, address, ref native, onClient, IntPtr.Zero, out made)));
            handle = made;
            Port = Native.uvrdma_listener_port(handle);
            session.Listeners.Add(this);
            Native.Check(Native.uvrdma_listener_on_request(handle, onRequest, IntPtr.Zero));
        }

        /// <summary>The port number.</summary>
        public int Port { get; }
        /// <summary>Belongs to the loop's thread.</summary>
        internal bool IsFull => clients.Count >= maxWaitingClients;

        /// <summary>The next client. If this is cancelled, the next accept gets the client.</summary>
        public Task<Endpoint> AcceptAsync(CancellationToken cancellationToken = default(CancellationToken)) =>
            session.Loop.Start<Endpoint>(cancellationToken, Cancellation.AtOnce, call => clients.Take(call));

        /// <summary>Stops listening. Endpoints that were accepted go on.</summary>
        public void Dispose() => session.Loop.Post(Close);

        /// <summary>Belongs to the loop's thread.</summary>
        internal void Close()
        {
            if (!session.Listeners.Remove(this)) return;
            Native.uvrdma_listener_close(handle);
            foreach (Endpoint client in clients.Clear()) client.Close(null);
            clients.End(new ObjectDisposedException(nameof(Listener)));
        }

        private void Answer(IntPtr request, IntPtr user)
        {
            bool isAccepted =
                !IsFull && Native.uvrdma_request_accept(request, null, UIntPtr.Zero, null, IntPtr.Zero) == 0;
            if (!isAccepted) Native.uvrdma_request_reject(request, null, UIntPtr.Zero);
        }
    }
}
