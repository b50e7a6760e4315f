using System;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Uvrdma;

/// <summary>A client and a server in one session.</summary>
internal sealed class Pair : IDisposable
{
    public const int LargeSize = 32 << 20;

    public Pair(Options listening = null, Options connecting = null, SessionOptions options = null)
    {
        Session = new Session(options);
        Listener = Session.Listen("127.0.0.1:0", listening);
        Client = Session.ConnectAsync(Address, connecting).Result;
        Server = Listener.AcceptAsync().Result;
    }

    public Session Session { get; }
    public Listener Listener { get; }
    public Endpoint Client { get; }
    public Endpoint Server { get; }
    public string Address => "127.0.0.1:" + Listener.Port;

    /// <summary>A message that cannot be sent in full until the server receives.</summary>
    public static byte[] LargeMessage() => new byte[LargeSize];

    public void CheckWorks()
    {
        Task send = Client.SendAsync(new byte[] { 42 });
        Suite.Check(Server.ReceiveAsync().Result.SequenceEqual(new byte[] { 42 }), "the next message arrives");
        send.Wait();
    }

    public void Dispose() => Session.Dispose();
}

/// <summary>Stops a session's thread after its earlier calls, so that a test decides who wins a race.</summary>
internal sealed class HeldLoop : IDisposable
{
    private readonly ManualResetEventSlim isReleased = new ManualResetEventSlim();

    public HeldLoop(Session session)
    {
        var isHeld = new ManualResetEventSlim();
        session.Loop.Post(() =>
        {
            isHeld.Set();
            isReleased.Wait();
        });
        isHeld.Wait();
    }

    public void Dispose() => isReleased.Set();
}

/// <summary>A client whose large operations cannot finish, because its server's thread stands still.</summary>
internal sealed class StalledClient : IDisposable
{
    private readonly Session serverSession = new Session();
    private readonly HeldLoop held;

    public StalledClient()
    {
        Listener listener = serverSession.Listen("127.0.0.1:0", new Options { Transport = Transport.Software });
        var options = new Options { Transport = Transport.Software };
        Client = Session.ConnectAsync("127.0.0.1:" + listener.Port, options).Result;
        Endpoint server = listener.AcceptAsync().Result;
        Key = serverSession.Expose(Pair.LargeMessage(), Access.ReadWrite).Key(server);
        held = new HeldLoop(serverSession);
        Obstacle = Client.SendAsync(Pair.LargeMessage());
    }

    public Session Session { get; } = new Session();
    public Endpoint Client { get; }
    public RemoteKey Key { get; }
    /// <summary>A send that later sends and a close wait behind.</summary>
    public Task Obstacle { get; }

    public void Dispose()
    {
        held.Dispose();
        serverSession.Dispose();
        Session.Dispose();
    }
}
