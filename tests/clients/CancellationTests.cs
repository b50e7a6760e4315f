using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;
using Uvrdma;
using static Suite;

internal static class CancellationTests
{
    public static void ACancelledReceiveLeavesTheMessageForTheNext()
    {
        using (var pair = new Pair())
        {
            var source = new CancellationTokenSource();
            Task<byte[]> first = pair.Server.ReceiveAsync();
            Task<byte[]> givenUp = pair.Server.ReceiveAsync(source.Token);
            CatchUp(pair.Session);
            source.Cancel();
            Check(givenUp.IsCanceled, "the receive has ended when Cancel returns");
            Check(Fails<OperationCanceledException>(givenUp).CancellationToken == source.Token, "it names its token");
            pair.Client.SendAsync(new byte[] { 1 }).Wait();
            Check(first.Result[0] == 1, "the other receive goes on");
            pair.CheckWorks();
        }
    }

    public static void NoMessageIsLostInARace()
    {
        const int count = 2000;
        var random = new Random(1);
        using (var pair = new Pair())
        {
            for (int index = 0; index < count; ++index)
            {
                var source = new CancellationTokenSource();
                Task<byte[]> receive = pair.Server.ReceiveAsync(source.Token);
                pair.Client.SendAsync(BitConverter.GetBytes(index));
                CancelSoon(source, random);
                byte[] message = (receive.IsCanceled ? pair.Server.ReceiveAsync() : receive).Result;
                Check(BitConverter.ToInt32(message, 0) == index, "each message comes once, in order");
            }
        }
    }

    public static void NoClientIsLostInARace()
    {
        var random = new Random(2);
        using (var pair = new Pair())
        {
            for (byte index = 0; index < 150; ++index)
            {
                var source = new CancellationTokenSource();
                var options = new Options { PrivateData = new[] { index } };
                Task<Endpoint> accept = pair.Listener.AcceptAsync(source.Token);
                Task<Endpoint> connect = pair.Session.ConnectAsync(pair.Address, options);
                CancelSoon(source, random);
                using (connect.Result)
                using (Endpoint client = (accept.IsCanceled ? pair.Listener.AcceptAsync() : accept).Result)
                {
                    Check(client.PrivateData[0] == index, "each client comes once, in order");
                }
            }
        }
    }

    public static void ACancelledConnectHangsUp()
    {
        var silent = new TcpListener(IPAddress.Loopback, 0);
        silent.Start();
        using (var session = new Session())
        {
            var source = new CancellationTokenSource();
            var options = new Options { Transport = Transport.Software, Timeout = TimeSpan.MaxValue };
            Task connect = session.ConnectAsync(silent.LocalEndpoint.ToString(), options, source.Token);
            using (TcpClient accepted = silent.AcceptTcpClient())
            {
                source.Cancel();
                CheckCancelled(connect);
                WaitForEnd(() => accepted.GetStream().CopyTo(Stream.Null));
            }
        }
        silent.Stop();
    }

    public static void NoConnectionOutlivesACancelledConnectInARace()
    {
        var random = new Random(3);
        using (var pair = new Pair())
        {
            for (int index = 0; index < 150; ++index)
            {
                var source = new CancellationTokenSource();
                Task<Endpoint> connect = pair.Session.ConnectAsync(pair.Address, source.Token);
                CancelSoon(source, random);
                if (!connect.IsCanceled) connect.Result.Dispose();
            }
            pair.Session.ConnectAsync(pair.Address, new Options { PrivateData = new byte[1] }).Wait();
            Endpoint client;
            while ((client = pair.Listener.AcceptAsync().Result).PrivateData.Length == 0)
            {
                WaitForEnd(() => client.ReceiveAsync().GetAwaiter().GetResult());
            }
        }
    }

    public static void AConnectionThatComesUpAfterItsCancelIsClosed()
    {
        using (var pair = new Pair())
        using (var bystander = new Session())
        using (new HeldLoop(bystander))
        {
            // The news of the cancel goes to a loop that stands still, so it comes too late.
            var call = new Pending<Endpoint>(bystander.Loop, new CancellationToken(true), Cancellation.AtOnce);
            pair.Session.Loop.Post(() => pair.Session.Connect(pair.Address, new Options(), call));
            Check(pair.Listener.AcceptAsync().Result.ReceiveAsync().Result == null, "the server sees a close");
            CheckCancelled(call.Task);
        }
    }

    public static void ATokenThatIsCancelledAlreadyStartsNothing()
    {
        using (var pair = new Pair())
        {
            var memory = new byte[1];
            RemoteKey key = pair.Session.Expose(memory, Access.ReadWrite).Key(pair.Server);
            var token = new CancellationToken(true);
            CheckCancelled(pair.Client.SendAsync(new byte[2], token));
            CheckCancelled(pair.Client.WriteAsync(key, new byte[] { 1 }, token));
            CheckCancelled(pair.Client.ReadAsync(key, token));
            CheckCancelled(pair.Client.CloseAsync(token));
            CheckCancelled(pair.Server.ReceiveAsync(token));
            CheckCancelled(pair.Listener.AcceptAsync(token));
            CheckCancelled(pair.Session.ConnectAsync(pair.Address, token));
            pair.CheckWorks();
            Check(memory[0] == 0, "nothing was written");
        }
    }

    public static void CancellingAnOperationThatHasBegunAbortsTheConnection()
    {
        var operations = new Func<Endpoint, RemoteKey, CancellationToken, Task>[]
        {
            (client, key, token) => client.SendAsync(Pair.LargeMessage(), token),
            (client, key, token) => client.WriteAsync(key, Pair.LargeMessage(), token),
            (client, key, token) => client.ReadAsync(key, token),
            (client, key, token) => client.CloseAsync(token),
            (client, key, token) => Task.WhenAll(client.ReadAsync(key, token), client.CloseAsync(token)),
        };
        foreach (var start in operations)
        {
            using (var stalled = new StalledClient())
            {
                var source = new CancellationTokenSource();
                Task operation = start(stalled.Client, stalled.Key, source.Token);
                CatchUp(stalled.Session);
                source.Cancel();
                CheckCancelled(operation);
                Check(Fails<RdmaException>(stalled.Obstacle).Message.Contains("abort"), "other operations hear why");
            }
        }
    }

    public static void CancellingAfterTheEndChangesNothing()
    {
        using (var pair = new Pair())
        {
            var source = new CancellationTokenSource();
            pair.Client.SendAsync(new byte[1], source.Token).Wait();
            pair.Server.ReceiveAsync(source.Token).Wait();
            source.Cancel();
            pair.CheckWorks();
        }
    }

    public static void ALongLivedTokenKeepsNoFinishedCall()
    {
        const int rounds = 40;
        using (var source = new CancellationTokenSource())
        {
            WeakReference[][] calls = Enumerable.Range(0, rounds).Select(_ => MakeEveryCall(source.Token)).ToArray();
            GC.Collect();
            for (int kind = 0; kind < calls[0].Length; ++kind)
            {
                // Mono's collector takes stale words on a stack for references, so a few may stay.
                Check(calls.Count(round => round[kind].IsAlive) < rounds / 2, $"calls of kind {kind} are collected");
            }
        }
    }

    private static WeakReference[] MakeEveryCall(CancellationToken token)
    {
        var calls = new List<Task>();
        using (var pair = new Pair())
        {
            RemoteKey key = pair.Session.Expose(new byte[1], Access.ReadWrite).Key(pair.Server);
            calls.Add(pair.Session.ConnectAsync(pair.Address, token));
            calls.Add(pair.Listener.AcceptAsync(token));
            calls.Add(pair.Client.SendAsync(new byte[1], token));
            calls.Add(pair.Server.ReceiveAsync(token));
            calls.Add(pair.Client.WriteAsync(key, new byte[1], token));
            calls.Add(pair.Client.ReadAsync(key, token));
            Task.WaitAll(calls.ToArray());
            calls.Add(pair.Client.WriteAsync(key, new byte[2], token));
            calls.Add(pair.Session.ConnectAsync("no port", token));
            calls.Add(pair.Server.ReceiveAsync(token));
            calls.Add(pair.Listener.AcceptAsync(token));
            calls.Add(pair.Client.CloseAsync(token));
            pair.Dispose();
            calls.Add(pair.Server.ReceiveAsync(token));
        }
        Check(calls.All(call => call.IsCompleted), "every call has ended");
        return calls.Select(call => new WeakReference(call)).ToArray();
    }

    /// <summary>Waits for up to 4 ms, mostly far less, so that the cancel meets every stage of a call.</summary>
    private static void CancelSoon(CancellationTokenSource source, Random random)
    {
        var delay = TimeSpan.FromTicks(random.Next(10 << random.Next(13)));
        var clock = Stopwatch.StartNew();
        while (clock.Elapsed < delay) Thread.SpinWait(1);
        source.Cancel();
    }

    private static void WaitForEnd(Action read)
    {
        try
        {
            read();
        }
        catch (IOException)
        {
            // A reset ends the connection as well.
        }
    }
}
