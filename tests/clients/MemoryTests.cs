using System;
using System.Buffers;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using Uvrdma;
using static Suite;

internal static class MemoryTests
{
    public static void SlicesAreUsedInPlace()
    {
        using (var pair = new Pair())
        {
            var page = new byte[8];
            var bytes = new byte[] { 1, 2, 3, 4, 5 };
            RemoteKey key = pair.Session.Expose(page.AsMemory(2, 4), Access.ReadWrite).Key(pair.Server);
            GC.Collect();
            pair.Client.WriteAsync(key, bytes.AsMemory(1, 3)).Wait();
            var copy = new byte[4];
            pair.Client.ReadAsync(key, copy.AsMemory(1, 2)).Wait();
            Check(key.Size == 4 && page.SequenceEqual(new byte[] { 0, 0, 2, 3, 4, 0, 0, 0 }), "the write is in place");
            Check(copy.SequenceEqual(new byte[] { 0, 2, 3, 0 }), "the read fills its slice");
            pair.Client.SendAsync(bytes.AsMemory(3)).Wait();
            Check(pair.Server.ReceiveAsync().Result.SequenceEqual(new byte[] { 4, 5 }), "the slice is sent");
            pair.Client.SendAsync(ReadOnlyMemory<byte>.Empty).Wait();
            Check(pair.Server.ReceiveAsync().Result.Length == 0, "empty memory is an empty message");
            Fails<RdmaException>(pair.Client.ReadAsync(key, new byte[5]));
        }
    }

    public static void ReadOnlyMemoryIsExposedForReadingOnly()
    {
        using (var pair = new Pair())
        {
            RemoteKey key = pair.Session.Expose(new ReadOnlyMemory<byte>(new byte[] { 5 })).Key(pair.Server);
            Fails<RdmaException>(pair.Client.WriteAsync(key, new byte[1]));
            Check(pair.Client.ReadAsync(key).Result[0] == 5, "it can be read");
        }
    }

    public static void MemoryIsPinnedUntilItsTaskEnds()
    {
        var operations = new Func<Endpoint, RemoteKey, Memory<byte>, CancellationToken, Task>[]
        {
            (client, key, memory, token) => client.SendAsync(memory, token),
            (client, key, memory, token) => client.WriteAsync(key, memory, token),
            (client, key, memory, token) => client.ReadAsync(key, memory, token),
        };
        foreach (var start in operations)
        {
            using (var counted = new CountedMemory())
            using (var stalled = new StalledClient())
            {
                var source = new CancellationTokenSource();
                Task operation = start(stalled.Client, stalled.Key, counted.Memory, source.Token);
                CatchUp(stalled.Session);
                Check(counted.Pins == 1, "it is pinned while it waits");
                source.Cancel();
                CheckCancelled(operation);
                Check(counted.Pins == 0, "a cancelled call unpins");
                Fails<RdmaException>(start(stalled.Client, stalled.Key, counted.Memory, CancellationToken.None));
                Check(counted.Pins == 0, "a failed call unpins");
            }
        }
    }

    public static void ACancelledCallEndsOnlyWhenTheLibraryHasLetGo()
    {
        using (var pair = new Pair())
        using (var counted = new CountedMemory())
        {
            var source = new CancellationTokenSource();
            Task ofMemory = pair.Client.SendAsync(counted.Memory, source.Token);
            Task ofArray = pair.Client.SendAsync(Pair.LargeMessage(), source.Token);
            CatchUp(pair.Session);
            using (new HeldLoop(pair.Session))
            {
                source.Cancel();
                Check(!ofMemory.IsCompleted && !ofArray.IsCompleted && counted.Pins == 1, "the memory is still lent");
            }
            CheckCancelled(ofMemory);
            CheckCancelled(ofArray);
        }
    }

    public static void ARegionUnpinsOnceHoweverItEnds()
    {
        using (var counted = new CountedMemory())
        {
            var session = new Session();
            Throws<RdmaException>(() => session.Expose(counted.Memory, (Access)9));
            Region first = session.Expose(counted.Memory, Access.Write);
            Region second = session.Expose(counted.Memory);
            Check(counted.Pins == 2, "each region pins");
            first.Dispose();
            first.Dispose();
            Check(counted.Pins == 1, "disposing a region unpins");
            session.Dispose();
            Check(counted.Pins == 0, "disposing the session unpins");
            second.Dispose();
            Throws<ObjectDisposedException>(() => session.Expose(counted.Memory));
            Check(counted.Pins == 0, "nothing is unpinned twice, or left pinned");
        }
    }

    /// <summary>Memory outside the managed heap, which counts its pins.</summary>
    private sealed unsafe class CountedMemory : MemoryManager<byte>
    {
        private const int Size = Pair.LargeSize;

        private readonly IntPtr address = Marshal.AllocHGlobal(Size);
        private int pins;

        public int Pins => Volatile.Read(ref pins);

        public override Span<byte> GetSpan() => new Span<byte>((void*)address, Size);

        public override MemoryHandle Pin(int elementIndex)
        {
            Interlocked.Increment(ref pins);
            return new MemoryHandle((byte*)address + elementIndex, default(GCHandle), this);
        }

        public override void Unpin() => Interlocked.Decrement(ref pins);

        protected override void Dispose(bool disposing) => Marshal.FreeHGlobal(address);
    }
}
