using System;
using System.Linq;
using System.Text;
using System.Threading;
using Uvrdma;
using static Suite;

internal static class OptionsTests
{
    private const int PermissionDenied = -13; // UV_EACCES

    public static void EachSideReadsTheOthersPrivateData()
    {
        var ofListener = new byte[] { 0, 255, 0 };
        byte[] ofClient = Enumerable.Range(0, 32).Select(value => (byte)value).ToArray();
        using (var pair = new Pair(new Options { PrivateData = ofListener }, new Options { PrivateData = ofClient }))
        {
            Check(pair.Client.PrivateData.SequenceEqual(ofListener), "the client reads it");
            Check(pair.Server.PrivateData.SequenceEqual(ofClient), "the server reads it");
            var tooMuch = new Options { PrivateData = new byte[33] };
            string message = Fails<RdmaException>(pair.Session.ConnectAsync(pair.Address, tooMuch)).Message;
            Check(message.Contains("private data"), "too much is refused");
        }
    }

    public static void ARejectionCarriesItsPrivateData()
    {
        var reason = new byte[] { 4, 0, 4 };
        Native.RequestCallback reject =
            (request, _) => Native.uvrdma_request_reject(request, reason, (UIntPtr)reason.Length);
        Native.EndpointCallback ignore = (endpoint, status, _) => { };
        using (var session = new Session())
        {
            // The binding has no listener that rejects with private data.
            int port = session.Loop.Call(() =>
            {
                IntPtr listener = IntPtr.Zero;
                Native.Check(new Options().PassTo(native => Native.uvrdma_listen(
                    session.Handle, "127.0.0.1:0", ref native, ignore, IntPtr.Zero, out listener)));
                Native.Check(Native.uvrdma_listener_on_request(listener, reject, IntPtr.Zero));
                return Native.uvrdma_listener_port(listener);
            });
            RdmaException error = Fails<RdmaException>(session.ConnectAsync("127.0.0.1:" + port));
            Check(error.PrivateData.SequenceEqual(reason), "the client reads it");
            Check(Fails<RdmaException>(session.ConnectAsync("no port")).PrivateData.Length == 0, "others have none");
        }
        GC.KeepAlive(reject);
        GC.KeepAlive(ignore);
    }

    public static void AConnectCopiesItsOptions()
    {
        using (var pair = new Pair())
        {
            var options = new Options { PrivateData = new byte[] { 1 }, SourceAddress = "127.0.0.2" };
            using (new HeldLoop(pair.Session))
            {
                pair.Session.ConnectAsync(pair.Address, options);
                options.PrivateData[0] = 2;
                options.SourceAddress = null;
            }
            Endpoint client = pair.Listener.AcceptAsync().Result;
            Check(client.PrivateData[0] == 1 && client.PeerAddress.StartsWith("127.0.0.2:"), "changes come too late");
        }
    }

    public static void OnlyTheSameSecretGetsIn()
    {
        var secret = new SessionOptions { Secret = Encoding.UTF8.GetBytes("sixteen\0bytes..a") };
        var other = new SessionOptions { Secret = Encoding.UTF8.GetBytes("sixteen\0bytes..b") };
        using (var pair = new Pair(options: secret))
        {
            pair.CheckWorks();
            foreach (SessionOptions options in new[] { other, null })
            {
                using (var stranger = new Session(options))
                {
                    int status = Fails<RdmaException>(stranger.ConnectAsync(pair.Address)).Status;
                    Check(status == PermissionDenied, "a stranger is denied");
                }
            }
        }
        var tooShort = new SessionOptions { Secret = new byte[15] };
        Check(Throws<RdmaException>(() => new Session(tooShort)).Message.Contains("16"), "the limit is named");
    }

    public static void OnlyASecretOnTcpEncrypts()
    {
        foreach (byte[] secret in new[] { null, Encoding.UTF8.GetBytes("sixteen bytes...") })
        {
            foreach (bool isOnTcp in new[] { false, true })
            {
                var listening = new Options { DisableSharedMemory = isOnTcp };
                using (var pair = new Pair(listening, options: new SessionOptions { Secret = secret }))
                {
                    pair.CheckWorks();
                    foreach (Endpoint side in new[] { pair.Client, pair.Server })
                    {
                        Check(side.SharesMemory == !isOnTcp, "it tells whether it shares memory");
                        Check(side.IsEncrypted == (isOnTcp && secret != null), "it tells whether it is encrypted");
                    }
                }
            }
        }
    }

    public static void LimitsAndTheProtocolTakeEffect()
    {
        using (var pair = new Pair(new Options { MaxMessageSize = 100 }, new Options { Crc = true }))
        {
            pair.CheckWorks();
            Fails<RdmaException>(pair.Client.SendAsync(new byte[101]));
        }
        using (var pair = new Pair(connecting: new Options { CloseTimeout = TimeSpan.FromTicks(1) }))
        {
            pair.Client.SendAsync(Pair.LargeMessage());
            Check(Fails<RdmaException>(pair.Client.CloseAsync()).Message.Contains("1 ms"), "a tick is a millisecond");
        }
        var plain = new Options { Protocol = Protocol.Plain, ReceiveSize = 8000, Transport = Transport.Software };
        using (var pair = new Pair(plain, plain))
        {
            pair.Client.SendAsync(new byte[8000]);
            Check(pair.Server.ReceiveAsync().Result.Length == 8000, "the receive buffers are large enough");
            Fails<RdmaException>(pair.Session.ConnectAsync(pair.Address));
        }
    }

    public static void TheLongestTimesWork()
    {
        var options = new Options { Timeout = TimeSpan.MaxValue, CloseTimeout = TimeSpan.MaxValue };
        foreach (TimeSpan keepAlive in new[] { TimeSpan.MaxValue, TimeSpan.Zero, Timeout.InfiniteTimeSpan })
        {
            using (var pair = new Pair(options, options, new SessionOptions { KeepAliveTimeout = keepAlive }))
            {
                pair.CheckWorks();
                pair.Client.CloseAsync().Wait();
            }
        }
    }

    public static void ABadValueIsRefusedByName()
    {
        TimeSpan negative = TimeSpan.FromTicks(-1);
        Refuses<SessionOptions>("BusyPoll", negative);
        Refuses<SessionOptions>("KeepAliveTimeout", negative);
        Refuses<SessionOptions>("ReceiveBudget", 0L, -1L);
        Refuses<SessionOptions>("Secret", new byte[0]);
        Refuses<Options>("Transport", (Transport)3);
        Refuses<Options>("Protocol", (Protocol)2);
        Refuses<Options>("Timeout", TimeSpan.Zero, negative, Timeout.InfiniteTimeSpan);
        Refuses<Options>("CloseTimeout", TimeSpan.Zero, negative);
        Refuses<Options>("MaxMessageSize", 0L, -1L, 1L << 31);
        Refuses<Options>("MaxQueuedBytes", 0L, -1L);
        Refuses<Options>("SourceAddress", "", "\0");
        Refuses<Options>("AckTimeout", TimeSpan.Zero, negative);
        Refuses<Options>("MaxHandshakes", 0, -1);
        Refuses<Options>("ReceiveSize", 0, -1);
        Refuses<Options>("ReceiveCount", 0, -1);
        Refuses<Options>("SpeakFirstAfter", negative);
        var brief = new SessionOptions { KeepAliveTimeout = TimeSpan.FromTicks(1) };
        Check(Throws<RdmaException>(() => new Session(brief)).Message.Contains("4 s"), "a tick is not never");
    }

    private static void Refuses<T>(string option, params object[] values) where T : new()
    {
        foreach (object value in values)
        {
            Exception thrown = Throws<Exception>(() => typeof(T).GetProperty(option).SetValue(new T(), value));
            Check((thrown.InnerException as ArgumentException)?.ParamName == option, $"{option} refuses {value}");
        }
    }
}
