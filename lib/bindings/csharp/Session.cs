using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>Owns listeners, endpoints and regions. All of them may be used from any thread.</summary>
    public sealed class Session : IDisposable
    {
        /// <summary>Starts the session's thread. Null stands for the default options.</summary>
        public Session(SessionOptions options = null)
        {
            options = options ?? new SessionOptions();
            PlainRoom = options.ReceiveBudget;
            try
            {
                Handle = Loop.Call(() => Open(options));
            }
            catch
            {
                Loop.End(() => { });
                throw;
            }
            Log = new SessionLog(Loop, Handle);
            AppDomain.CurrentDomain.ProcessExit += OnProcessExit;
        }

        internal LoopThread Loop { get; } = new LoopThread();
        internal IntPtr Handle { get; }
        internal SessionLog Log { get; }
        /// <summary>How many more bytes the plain endpoints may keep unread. It belongs to the loop's thread.</summary>
        internal long PlainRoom { get; set; }
        /// <summary>The listeners that are open. The set belongs to the loop's thread.</summary>
        internal HashSet<Listener> Listeners { get; } = new HashSet<Listener>();
        /// <summary>The redialers that are open. The set belongs to the loop's thread.</summary>
        internal HashSet<Redialer> Redialers { get; } = new HashSet<Redialer>();
        /// <summary>The regions that are open. The set belongs to the loop's thread.</summary>
        internal HashSet<Region> Regions { get; } = new HashSet<Region>();

        /// <summary>
        /// Connects to "host:port" with a copy of the options. Null stands for the defaults. If this is cancelled, no
        /// connection is left open.
        /// </summary>
        public Task<Endpoint> ConnectAsync(
            string address, Options options = null, CancellationToken cancellationToken = default(CancellationToken))
        {
            Options copy = Options.CopyOf(options);
            return Loop.Start<Endpoint>(cancellationToken, Cancellation.AtOnce, call => Connect(address, copy, call));
        }

        /// <summary>The same with the default options.</summary>
        public Task<Endpoint> ConnectAsync(string address, CancellationToken cancellationToken) =>
            ConnectAsync(address, null, cancellationToken);

        /// <summary>
        /// Connects to "host:port" now, and again each time that the connection has ended, with a copy of the options.
        /// </summary>
        public Redialer KeepConnected(string address, Options options = null) =>
            Loop.Call(() => new Redialer(this, address, Options.CopyOf(options)));

        /// <summary>
        /// Listens on "host:port" or ":port", with a copy of the options. Null stands for the defaults. Port 0 picks a
        /// free one.
        /// </summary>
        public Listener Listen(string address, Options options = null) =>
            Loop.Call(() => new Listener(this, address, Options.CopyOf(options)));

        /// <summary>Lets peers that are given a key reach the array, which stays pinned meanwhile.</summary>
        public Region Expose(byte[] memory, Access access)
        {
            if (memory == null) throw new ArgumentNullException(nameof(memory));
            var pin = new PinnedArray(memory);
            return new Region(this, pin,
                (out IntPtr region) => Native.uvrdma_expose(Handle, pin.Address, pin.Size, access, out region));
        }

        /// <summary>
        /// Gives writeLine what no task tells of, such as lost work or a client's failed handshake. It gets one line at
        /// a time, on any thread. Until this is called, and after null, only errors are logged, to standard error.
        /// </summary>
        public void OnLog(Action<string> writeLine) => Loop.Call(() =>
        {
            Log.SetWriter(writeLine);
            return true;
        });

        /// <summary>Closes everything gracefully, and waits for that.</summary>
        public void Dispose()
        {
            var regions = new List<Region>();
            Loop.End(() =>
            {
                regions.AddRange(Regions);
                foreach (Region region in regions) region.Close();
                foreach (Listener listener in new List<Listener>(Listeners)) listener.Close();
                foreach (Redialer redialer in new List<Redialer>(Redialers)) redialer.Close();
                Native.uvrdma_session_close(Handle, null, IntPtr.Zero);
            });
            foreach (Region region in regions) region.Unpin();
            AppDomain.CurrentDomain.ProcessExit -= OnProcessExit;
            Log.WriteWaitingLines();
        }

        // The session stays open, because a later handler of this event may still close it gracefully.
        private void OnProcessExit(object sender, EventArgs arguments)
        {
            Log.CheckAtExit();
            Loop.AllowExit();
        }

        private IntPtr Open(SessionOptions options)
        {
            NativeSessionOptions native = options.ToNative();
            byte[] secret = options.Secret;
            IntPtr made;
            Native.Check(secret == null
                ? Native.uvrdma_session_open(Loop.Handle, ref native, out made)
                : Native.uvrdma_session_open_with_secret(
                    Loop.Handle, ref native, secret, (UIntPtr)secret.Length, out made));
            Loop.Roots.Add(this);
            return made;
        }

        /// <summary>Belongs to the loop's thread.</summary>
        internal void Connect(string address, Options options, Pending<Endpoint> call)
        {
            IntPtr attempt = IntPtr.Zero;
            Native.EndpointCallback done = null;
            done = (endpoint, status, _) =>
            {
                Loop.Roots.Remove(done);
                if (status < 0)
                {
                    IntPtr privateData = Native.uvrdma_attempt_private_data(attempt, out UIntPtr size);
                    call.Fail(Native.Failure(status, Native.Copy(privateData, size)));
                    return;
                }
                var server = new Endpoint(this, endpoint);
                if (!call.Complete(server)) server.Close(null);
            };
            Native.Check(options.PassTo(native =>
                Native.uvrdma_connect_ex(Handle, address, ref native, IntPtr.Zero, done, IntPtr.Zero, out attempt)));
            Loop.Roots.Add(done);
            call.OnCancel = () => Native.uvrdma_attempt_cancel(attempt);
        }
    }
}
