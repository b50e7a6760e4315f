using System;
using System.Collections.Generic;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>A listening port.</summary>
    public sealed class Listener : IDisposable
    {
        private readonly Session session;
        private readonly Native.EndpointCallback onClient;
        private readonly Queue<Endpoint> clients = new Queue<Endpoint>();
        private readonly Queue<TaskCompletionSource<Endpoint>> waiters = new Queue<TaskCompletionSource<Endpoint>>();
        private readonly IntPtr handle;

        internal Listener(Session owner, string address)
        {
            session = owner;
            onClient = (endpoint, status, _) =>
            {
                var client = new Endpoint(session, endpoint);
                if (waiters.Count > 0) waiters.Dequeue().SetResult(client);
                else clients.Enqueue(client);
            };
            Native.Check(Native.uvrdma_listen(session.Handle, address, IntPtr.Zero, onClient, IntPtr.Zero, out handle));
            Port = Native.uvrdma_listener_port(handle);
            session.Closers.Add(Close);
        }

        /// <summary>The port number.</summary>
        public int Port { get; }

        /// <summary>The next client.</summary>
        public Task<Endpoint> AcceptAsync() => session.Loop.Start<Endpoint>(result =>
        {
            if (!session.Closers.Contains(Close)) throw new ObjectDisposedException(nameof(Listener));
            if (clients.Count > 0) result.SetResult(clients.Dequeue());
            else waiters.Enqueue(result);
        });

        /// <summary>Stops listening. Endpoints that were accepted go on.</summary>
        public void Dispose() => session.Loop.Post(Close);

        private void Close()
        {
            if (!session.Closers.Remove(Close)) return;
            Native.uvrdma_listener_close(handle);
            while (clients.Count > 0) clients.Dequeue().Dispose();
            while (waiters.Count > 0) waiters.Dequeue().SetException(new ObjectDisposedException(nameof(Listener)));
        }
    }
}
