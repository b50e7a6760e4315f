using System;
using System.Linq;
using System.Threading.Tasks;
using Uvrdma;

/// <summary>The calls of release 0.1 that an overload could make ambiguous: null arguments and method groups.</summary>
internal static class ReleasedCalls
{
    private static void CheckFails(Action call)
    {
        try
        {
            call();
        }
        catch (Exception error) when (!(error is MissingMemberException))
        {
            return;
        }
        throw new Exception("a null argument was accepted");
    }

    private static TResult Apply<T, TResult>(Func<T, TResult> call, T argument) => call(argument);

    private static void Main()
    {
        using (Session session = Activator.CreateInstance<Session>())
        using (Listener listener = Apply(session.Listen, "127.0.0.1:0"))
        using (Endpoint client = new[] { "127.0.0.1:" + listener.Port }.Select(session.ConnectAsync).Single().Result)
        using (Endpoint server = Task.Run(listener.AcceptAsync).Result)
        {
            Func<byte[], Access, Region> expose = session.Expose;
            Func<RemoteKey, byte[], Task> write = client.WriteAsync;
            RemoteKey key = expose(new byte[1], Access.ReadWrite).Key(server);
            write(key, new byte[] { 7 }).Wait();
            Task.WaitAll(new[] { Apply(client.ReadAsync, key).Result }.Select(client.SendAsync).ToArray());
            if (Task.Run(server.ReceiveAsync).Result[0] != 7) throw new Exception("the byte did not come back");
            if (client.Transport != Transport.Software && client.Transport != Transport.Verbs)
            {
                throw new Exception("no transport reaches " + client.PeerAddress);
            }

            CheckFails(() => client.SendAsync(null).Wait());
            CheckFails(() => client.WriteAsync(key, null).Wait());
            CheckFails(() => session.ConnectAsync(null).Wait());
            CheckFails(() => session.Listen(null));
            CheckFails(() => session.Expose(null, Access.Read));
            Task.Run(client.CloseAsync).Wait();
        }
    }
}
