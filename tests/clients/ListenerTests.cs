using System;
using System.Threading;
using Uvrdma;
using static Suite;

internal static class ListenerTests
{
    private const int ConnectionRefused = -111; // UV_ECONNREFUSED

    public static void ClientsAreRejectedWhileTooManyWaitToBeAccepted()
    {
        using (var session = new Session())
        {
            Listener listener =
                session.Loop.Call(() => new Listener(session, "127.0.0.1:0", new Options(), maxWaitingClients: 2));
            string address = "127.0.0.1:" + listener.Port;
            session.ConnectAsync(address).Result.SendAsync(new byte[] { 42 });
            session.ConnectAsync(address).Result.SendAsync(new byte[] { 42 });
            CheckRejects(session, listener, address);

            Check(listener.AcceptAsync().Result.ReceiveAsync().Result[0] == 42, "a client that has waited works");
            session.ConnectAsync(address).Wait();
            CheckRejects(session, listener, address);
        }
    }

    public static void KeepConnectedGivesANewEndpointAfterEachEnd()
    {
        using (var session = new Session())
        {
            Listener listener = session.Listen("127.0.0.1:0");
            Throws<RdmaException>(() => session.KeepConnected("no port"));
            Redialer redialer = session.KeepConnected("127.0.0.1:" + listener.Port);
            for (byte round = 0; round < 3; ++round)
            {
                Endpoint client = redialer.NextAsync().Result;
                Endpoint server = listener.AcceptAsync().Result;
                if (round == 2) redialer.Dispose();
                client.SendAsync(new[] { round }).Wait();
                Check(server.ReceiveAsync().Result[0] == round, "each endpoint works, also after Dispose");
                client.Dispose();
                server.Dispose();
            }
            Fails<ObjectDisposedException>(redialer.NextAsync());
            Check(!listener.AcceptAsync().Wait(1000), "no connect follows Dispose");
        }
    }

    public static void KeepConnectedKeepsTheMessagesOfAnEndpointThatEndedBeforeItWasAskedFor()
    {
        using (var session = new Session())
        {
            Listener listener = session.Listen("127.0.0.1:0");
            string address = "127.0.0.1:" + listener.Port;
            Redialer redialer =
                session.Loop.Call(() => new Redialer(session, address, new Options(), maxWaitingEndpoints: 1));
            Endpoint first = listener.AcceptAsync().Result;
            first.SendAsync(new byte[] { 42 }).Wait();
            first.CloseAsync().Wait();

            Endpoint second = listener.AcceptAsync().Result;
            Check(second.ReceiveAsync().Result == null, "a connection past the limit is closed");
            Check(redialer.NextAsync().Result.ReceiveAsync().Result[0] == 42, "the message has waited");
            redialer.Dispose();
        }
    }

    private static void CheckRejects(Session session, Listener listener, string address)
    {
        // A client's connect can end before the listener has its side of the connection.
        SpinWait.SpinUntil(() => session.Loop.Call(() => listener.IsFull));
        Check(Fails<RdmaException>(session.ConnectAsync(address)).Status == ConnectionRefused, "it is rejected");
    }
}
