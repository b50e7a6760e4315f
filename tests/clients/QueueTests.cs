using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Uvrdma;
using static Suite;

internal static class QueueTests
{
    private const int NoBufferSpace = -105; // UV_ENOBUFS
    private const int Room = 8;

    private static Pair WithSmallQueue() =>
        new Pair(connecting: new Options { MaxQueuedBytes = Room * QueueRoom.FixedCost });

    /// <summary>They stay queued until the server receives. The oldest does not count.</summary>
    private static Task[] Fill(Pair pair)
    {
        byte[] large = Pair.LargeMessage();
        return Enumerable.Range(0, Room + 1)
            .Select(index => pair.Client.SendAsync(index == 0 ? large : new byte[1])).ToArray();
    }

    private static void Empty(Pair pair, Task[] sends)
    {
        for (int count = 0; count < sends.Length; ++count) pair.Server.ReceiveAsync().Wait();
        Task.WaitAll(sends);
    }

    private static void CheckRefused(Task task) =>
        Check(Fails<RdmaException>(task).Status == NoBufferSpace, "it is refused for room");

    public static void CallsOfManyThreadsKeepTheirOrderAndDisposeSendsThemAll()
    {
        const int threads = 4;
        const int count = 500;
        using (var pair = new Pair())
        {
            var memory = new byte[threads * sizeof(int)];
            RemoteKey key = pair.Session.Expose(memory, Access.Write).Key(pair.Server);
            Parallel.For(0, threads, thread =>
            {
                for (int index = 1; index <= count; ++index)
                {
                    pair.Client.WriteAsync(key.Slice(thread * sizeof(int), sizeof(int)), BitConverter.GetBytes(index));
                    pair.Client.SendAsync(BitConverter.GetBytes(index * threads + thread));
                }
            });
            pair.Client.Dispose();
            var received = new int[threads];
            for (byte[] message; (message = pair.Server.ReceiveAsync().Result) != null;)
            {
                int index = Math.DivRem(BitConverter.ToInt32(message, 0), threads, out int thread);
                Check(index == ++received[thread], "each thread's messages are in order");
                int written = pair.Session.Loop.Call(() => BitConverter.ToInt32(memory, thread * sizeof(int)));
                Check(written >= index, "no message passes a write");
            }
            Check(received.All(total => total == count), "all have arrived");
        }
    }

    public static void DisposingTheSessionSendsAllThatWasHandedOver()
    {
        using (var serverSession = new Session())
        {
            Listener listener = serverSession.Listen("127.0.0.1:0");
            var session = new Session();
            Endpoint client = session.ConnectAsync("127.0.0.1:" + listener.Port).Result;
            Endpoint server = listener.AcceptAsync().Result;
            var message = new byte[1 << 20];
            Task[] sends = Enumerable.Range(0, 100).Select(_ => client.SendAsync(message)).ToArray();
            Task disposal = Task.Factory.StartNew(session.Dispose, TaskCreationOptions.LongRunning);
            int received = 0;
            while (server.ReceiveAsync().Result != null) ++received;
            disposal.Wait();
            Task.WaitAll(sends);
            Check(received == sends.Length, "all have arrived, though they were more than MaxQueuedBytes");
        }
    }

    public static void NothingOvertakesARefusalUntilTheProgramHasHeardOfIt()
    {
        using (Pair pair = WithSmallQueue())
        {
            RemoteKey key = pair.Session.Expose(new byte[1], Access.ReadWrite).Key(pair.Server);
            Task[] sends = Fill(pair);
            Task write = pair.Client.WriteAsync(key, new byte[] { 1 });
            for (int count = 0; count < 10; ++count) pair.Client.WriteAsync(key, new byte[] { 1 });
            GC.Collect(); // to collect a task is not to hear of it
            GC.WaitForPendingFinalizers();
            Empty(pair, sends);
            Task[] behind =
            {
                pair.Client.SendAsync(new byte[1]),
                pair.Client.SendAsync(new ReadOnlyMemory<byte>(new byte[1])),
                pair.Client.ReadAsync(key),
            };
            CheckRefused(write);
            foreach (Task task in behind) CheckRefused(task);
            pair.CheckWorks();
        }
    }

    public static void ACommitNeverSucceedsForARefusedWrite()
    {
        using (Pair pair = WithSmallQueue())
        {
            RemoteKey key = pair.Session.Expose(new byte[1], Access.Write).Key(pair.Server);
            Task reader = Task.Run(async () =>
            {
                while (await pair.Server.ReceiveAsync() != null) continue;
            });
            for (int round = 0; round < 100; ++round)
            {
                var writes = new List<Task>();
                for (int count = round % (3 * Room); count >= 0; --count)
                {
                    writes.Add(pair.Client.WriteAsync(key, new byte[1]));
                }
                if (round % 2 == 0) CatchUp(pair.Session);
                Task commit = pair.Client.SendAsync(new byte[1]);
                Task.WhenAll(writes.Concat(new[] { commit })).ContinueWith(_ => { }).Wait();
                Check(commit.IsFaulted || !writes.Any(write => write.IsFaulted), "a commit follows all of its writes");
                if (commit.IsFaulted) CheckRefused(commit);
            }
            pair.Client.CloseAsync().Wait();
            reader.Wait();
        }
    }

    public static void CallsOnTheirWayToTheLoopAndTheArraysOfReadsCount()
    {
        using (Pair pair = WithSmallQueue())
        {
            var memory = new byte[Room * QueueRoom.FixedCost];
            RemoteKey key = pair.Session.Expose(memory, Access.Read).Key(pair.Server);
            Task[] reads;
            using (new HeldLoop(pair.Session))
            {
                reads = new Task[] { pair.Client.ReadAsync(key), pair.Client.ReadAsync(key) };
                CheckRefused(pair.Client.ReadAsync(key.Slice(0, 1)));
            }
            Task.WaitAll(reads);
            pair.CheckWorks();
        }
    }

    public static void ADrainWaitsForRoomAndEndsARefusal()
    {
        using (Pair pair = WithSmallQueue())
        {
            pair.Client.DrainAsync().Wait();
            Task[] sends = Fill(pair);
            Task refused = pair.Client.SendAsync(new byte[1]);
            var cancel = new CancellationTokenSource();
            Task cancelled = pair.Client.DrainAsync(cancel.Token);
            Task drain = pair.Client.DrainAsync();
            CatchUp(pair.Session);
            cancel.Cancel();
            CheckCancelled(cancelled);
            CatchUp(pair.Session);
            Check(!drain.IsCompleted, "it waits");
            Empty(pair, sends);
            drain.Wait();
            pair.CheckWorks();
            CheckRefused(refused);
        }
    }

    public static void AProgramThatDrainsIsNeverRefused()
    {
        using (Pair pair = WithSmallQueue())
        {
            RemoteKey key = pair.Session.Expose(new byte[64 << 10], Access.Write).Key(pair.Server);
            var bytes = new byte[key.Size];
            var writes = new List<Task>();
            for (int count = 0; count < 500; ++count)
            {
                if (count % (Room / 2) == 0) pair.Client.DrainAsync().Wait();
                writes.Add(pair.Client.WriteAsync(key, bytes));
            }
            Task.WaitAll(writes.ToArray());
        }
    }

    public static void ADrainHearsOfTheEnd()
    {
        using (Pair pair = WithSmallQueue())
        {
            Task[] sends = Fill(pair);
            Task drain = pair.Client.DrainAsync();
            pair.Session.Loop.Post(() => Native.uvrdma_abort(pair.Server.HandleIn(pair.Session)));
            Check(Fails<RdmaException>(drain).Status != NoBufferSpace, "it gets the connection's failure");
            Fails<RdmaException>(sends[0]);
            pair.Client.Dispose();
            Fails<ObjectDisposedException>(pair.Client.DrainAsync());
        }
    }
}
