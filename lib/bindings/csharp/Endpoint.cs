using System;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>
    /// One connection. Memory that is given to a call must be left alone until its task ends, and is yours again
    /// however the task ends. To keep that promise, cancelling a send, write, read or close that has begun aborts the
    /// connection. The messages that have arrived can still be received.
    ///
    /// Sends, writes and reads start in the order of the calls. One fails if the queue is full, and so do all later
    /// ones, until you have heard of that or have awaited DrainAsync.
    /// </summary>
    public sealed class Endpoint : IDisposable
    {
        // It bounds the number of empty messages.
        private const int CostOfMessage = 64;
        // So many sends after a message count as its answers. A program that only sends thus hears of the end.
        private const int MaxAnswers = 16;

        private readonly Session session;
        private readonly IntPtr handle;
        private readonly Native.ReceiveCallback onMessage;
        private readonly Inbox<byte[]> messages;
        private readonly LostWork lostWork;
        private readonly QueueRoom room;
        private readonly bool isPlain;
        private RdmaException failure;
        private int answersLeft;
        private bool isClosed;
        private bool isAbortedByCancel;

        /// <summary>Makes a native call, and returns its status.</summary>
        internal delegate int Operation(IntPtr endpoint, Native.DoneCallback done);
        private delegate int ArrayOperation(IntPtr endpoint, IntPtr data, UIntPtr size, Native.DoneCallback done);

        internal Endpoint(Session owner, IntPtr native)
        {
            session = owner;
            handle = native;
            onMessage = OnMessage;
            isPlain = Native.uvrdma_is_plain(handle) != 0;
            messages = new Inbox<byte[]>(PauseIfNeeded, CountKept, () => answersLeft = MaxAnswers);
            lostWork = new LostWork(session.Loop, session.Log);
            room = new QueueRoom((long)Native.uvrdma_max_queued_bytes(handle), lostWork.NoteRefusal);
            session.Loop.Roots.Add(onMessage);
            Transport = Native.uvrdma_transport(handle);
            SharesMemory = Native.uvrdma_shares_memory(handle) != 0;
            IsEncrypted = Native.uvrdma_is_encrypted(handle) != 0;
            PeerAddress = Marshal.PtrToStringAnsi(Native.uvrdma_peer_address(handle));
            IntPtr privateData = Native.uvrdma_private_data(handle, out UIntPtr size);
            PrivateData = Native.Copy(privateData, size);
            WatchForLostWork();
            if (isPlain) Native.uvrdma_recv_start(handle, onMessage, IntPtr.Zero);
        }

        /// <summary>What carries this connection.</summary>
        public Transport Transport { get; }
        /// <summary>Whether the peer is on this host, and is reached through shared memory in place of TCP.</summary>
        public bool SharesMemory { get; }
        /// <summary>Whether TLS encrypts this connection, as it does on TCP with a secret.</summary>
        public bool IsEncrypted { get; }
        /// <summary>The peer's address, as "host:port".</summary>
        public string PeerAddress { get; }
        /// <summary>The private data that the peer sent when it connected or accepted. It is never null.</summary>
        public byte[] PrivateData { get; }
        private bool HasUnconfirmedWork => Native.uvrdma_has_unconfirmed_work(handle) != 0;

        /// <summary>
        /// Sends one message. Cancelling it once it has begun aborts the connection. If the peer has closed or the
        /// connection has failed, and messages still wait, the first 16 sends after each message are dropped and do not
        /// fail. So a loop that answers gets every message.
        /// </summary>
        public Task SendAsync(byte[] message, CancellationToken cancellationToken = default(CancellationToken)) =>
            RunWithPinned(message, nameof(message), cancellationToken,
                (native, data, size, done) => Native.uvrdma_send(native, data, size, done, IntPtr.Zero),
                message?.Length);

        /// <summary>
        /// Writes to the start of the peer's memory. A later message or read sees it. Cancelling it once it has begun
        /// aborts the connection.
        /// </summary>
        public Task WriteAsync(RemoteKey target, byte[] bytes,
            CancellationToken cancellationToken = default(CancellationToken)) =>
            RunWithPinned(bytes, nameof(bytes), cancellationToken,
                (native, data, size, done) => Native.uvrdma_write(native, ref target, data, size, done, IntPtr.Zero));

        /// <summary>Reads all that the key names. Cancelling it once it has begun aborts the connection.</summary>
        public Task<byte[]> ReadAsync(RemoteKey source,
            CancellationToken cancellationToken = default(CancellationToken)) =>
            RunWithPinned(new byte[source.Size], nameof(source), cancellationToken,
                (native, data, size, done) => Native.uvrdma_read(native, ref source, data, size, done, IntPtr.Zero),
                ownBytes: source.Size);

        /// <summary>
        /// Ends once the queue is at most half full, so that more can be started. It fails if the connection has ended
        /// by then. Your own memory does not fill the queue, so bound that by awaiting the tasks that use it.
        /// </summary>
        public Task DrainAsync(CancellationToken cancellationToken = default(CancellationToken))
        {
            RdmaException refusal = room.Refusal;
            return session.Loop.Start<byte[]>(cancellationToken, Cancellation.AtOnce,
                call => room.AwaitRoom(call, () => FinishDrain(call, refusal)));
        }

        /// <summary>
        /// The next message, or null after a graceful close. If the connection has failed, the messages that had
        /// arrived come first, and then the error. If this is cancelled, the next receive gets the message.
        /// </summary>
        public Task<byte[]> ReceiveAsync(CancellationToken cancellationToken = default(CancellationToken)) =>
            session.Loop.Start<byte[]>(cancellationToken, Cancellation.AtOnce, call =>
            {
                RequireOpen();
                if (!messages.Take(call)) Native.Check(Native.uvrdma_recv_start(handle, onMessage, IntPtr.Zero));
            });

        /// <summary>
        /// Sends all that is queued and ends the connection. It fails unless the end is graceful. Cancelling it once it
        /// has begun aborts the connection.
        /// </summary>
        public Task CloseAsync(CancellationToken cancellationToken = default(CancellationToken)) =>
            StartIfOpen(cancellationToken, call => Begin(call, null, StartClosing, () => { }, null));

        /// <summary>Closes, and does not wait.</summary>
        public void Dispose() => session.Loop.Post(() => Close(null));

        /// <summary>The native handle. Throws if the endpoint is closed, or belongs to another session.</summary>
        internal IntPtr HandleIn(Session expected)
        {
            if (expected != session) throw new ArgumentException("the endpoint belongs to another session");
            RequireOpen();
            return handle;
        }

        /// <summary>Belongs to the loop's thread.</summary>
        internal void Close(Native.DoneCallback closed)
        {
            if (isClosed) return;
            isClosed = true;
            Native.uvrdma_close(handle, closed, IntPtr.Zero);
            session.Loop.Roots.Remove(onMessage);
            messages.Clear();
            messages.End(null);
        }

        /// <summary>
        /// Starts an operation on the loop. The task does not end while the library uses its memory. Only a send has a
        /// messageSize.
        /// </summary>
        internal Task Run(CancellationToken token, Operation operation, int? messageSize = null) =>
            Enqueue(token, 0, call => Begin(call, null, operation, () => { }, messageSize));

        private Task<byte[]> RunWithPinned(
            byte[] bytes, string parameter, CancellationToken token, ArrayOperation operation,
            int? messageSize = null, long ownBytes = 0) =>
            Enqueue(token, ownBytes, call =>
            {
                if (bytes == null) throw new ArgumentNullException(parameter);
                var pin = new PinnedArray(bytes);
                Operation withArray = (native, done) => operation(native, pin.Address, pin.Size, done);
                Begin(call, bytes, withArray, pin.Dispose, messageSize);
            });

        private Task<byte[]> Enqueue(CancellationToken token, long ownBytes, Action<Pending<byte[]>> start)
        {
            if (token.IsCancellationRequested) return Task.FromCanceled<byte[]>(token);
            return room.Admit(ownBytes, freeRoom => StartIfOpen(token, start, freeRoom));
        }

        private Task<byte[]> StartIfOpen(
            CancellationToken token, Action<Pending<byte[]>> start, Action beforeEnd = null) =>
            session.Loop.Start<byte[]>(token, Cancellation.OnAnswer, call =>
            {
                if (isClosed) Fail(call, Native.EndOfFile, new ObjectDisposedException(nameof(Endpoint)));
                else start(call);
            }, beforeEnd);

        private int StartClosing(IntPtr native, Native.DoneCallback closed)
        {
            Close(closed);
            return 0;
        }

        private void FinishDrain(Pending<byte[]> call, RdmaException refusal)
        {
            if (isClosed)
            {
                call.Fail(new ObjectDisposedException(nameof(Endpoint)));
            }
            else if (Native.uvrdma_is_open(handle) != 0)
            {
                room.EndRefusal(refusal);
                call.Complete(null);
            }
            else
            {
                // The library's own drain knows why the connection has ended.
                Begin(call, null, (native, done) => Native.uvrdma_drain(native, done, IntPtr.Zero), () => { }, null);
                call.OnCancel = null;
            }
        }

        private void Begin(Pending<byte[]> call, byte[] result, Operation operation, Action unpin, int? messageSize)
        {
            bool mayDrop = messageSize.HasValue && CountAnswer() && Fits(messageSize.Value);
            bool hasAborted = false;
            Native.DoneCallback done = null;
            done = (status, _) =>
            {
                session.Loop.Roots.Remove(done);
                unpin();
                if (hasAborted) call.Cancel();
                else if (status >= 0 || (mayDrop && TryDropAnswer(status))) call.Complete(result);
                else Fail(call, status, lostWork.Failure(status));
            };
            // The handle is valid here even after a close, because it outlasts the callbacks of its operations.
            call.OnCancel = () =>
            {
                hasAborted = true;
                isAbortedByCancel = true;
                Native.uvrdma_abort_operations(handle);
            };
            int refusal = operation(handle, done);
            if (refusal < 0) done(refusal, IntPtr.Zero);
            else session.Loop.Roots.Add(done);
        }

        /// <summary>Counts a send, and returns whether it may be an answer to the last message.</summary>
        private bool CountAnswer()
        {
            if (answersLeft == 0) return false;
            --answersLeft;
            return true;
        }

        private bool Fits(int messageSize) => (ulong)messageSize <= Native.uvrdma_max_message_size(handle);

        /// <summary>If the send failed, a loop that answers would never take the messages before the end.</summary>
        private bool TryDropAnswer(int status)
        {
            if (isClosed || isAbortedByCancel || Native.uvrdma_is_open(handle) != 0) return false;
            if (messages.Count == 0 && Native.uvrdma_has_unread_messages(handle) == 0) return false;
            string cause = Native.Failure(status).Message;
            lostWork.NoteDroppedSend(
                $"connection with {PeerAddress}: sends were dropped, because it had ended ({cause})", failure);
            return true;
        }

        private void Fail(Pending<byte[]> call, int status, Exception error)
        {
            call.Fail(error);
            if (call.Task.IsFaulted) lostWork.Note(status, error);
        }

        private RdmaException FailureOfConnection(int status) => failure ?? (failure = lostWork.Failure(status));

        private void WatchForLostWork()
        {
            Action atExit = () =>
            {
                if (!HasUnconfirmedWork) return;
                lostWork.Report($"connection with {PeerAddress}: the program ended without closing it");
            };
            Native.DoneCallback onEnd = null;
            onEnd = (status, _) =>
            {
                session.Loop.Roots.Remove(onEnd);
                session.Log.ExitChecks.Remove(atExit);
                if (status < 0 && HasUnconfirmedWork) lostWork.Note(status, FailureOfConnection(status));
            };
            if (Native.uvrdma_on_close(handle, onEnd, IntPtr.Zero) < 0) return;
            session.Loop.Roots.Add(onEnd);
            session.Log.ExitChecks.Add(atExit);
        }

        /// <summary>The plain protocol cannot hold a sender back, so a pause would soon end its connection.</summary>
        private void PauseIfNeeded()
        {
            if (!isPlain || session.PlainRoom <= 0) Native.uvrdma_recv_stop(handle);
        }

        private void CountKept(byte[] message, int change)
        {
            if (isPlain) session.PlainRoom -= change * (CostOfMessage + message.LongLength);
        }

        private void RequireOpen()
        {
            if (isClosed) throw new ObjectDisposedException(nameof(Endpoint));
        }

        private void OnMessage(IntPtr endpoint, int status, IntPtr data, UIntPtr size, IntPtr user)
        {
            if (status < 0)
            {
                messages.End(status == Native.EndOfFile ? null : FailureOfConnection(status));
                return;
            }
            try
            {
                messages.Put(Native.Copy(data, size));
            }
            catch (OutOfMemoryException error)
            {
                // An exception that reaches native code ends the process.
                Native.uvrdma_abort(handle);
                messages.End(error);
            }
        }
    }
}
