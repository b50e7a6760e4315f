using System;
using System.Linq;
using System.Threading.Tasks;
using Uvrdma;

/// <summary>The C# binding against itself, with collections forced while native code holds its memory.</summary>
internal static class BindingTest
{
    private static void Check(bool holds, string what)
    {
        if (!holds) throw new Exception("failed: " + what);
    }

    private static async Task<string> FailureOf<T>(Func<Task> call) where T : Exception
    {
        try { await call(); }
        catch (T error) { return error.Message; }
        throw new Exception("expected " + typeof(T).Name);
    }

    private static async Task Run()
    {
        var session = new Session();
        Listener listener = session.Listen("127.0.0.1:0");
        string address = "127.0.0.1:" + listener.Port;
        Endpoint client = await session.ConnectAsync(address);
        Endpoint server = await listener.AcceptAsync();

        Task[] sends = Enumerable.Range(0, 200)
            .Select(index => client.SendAsync(Enumerable.Repeat((byte)index, index * 500).ToArray())).ToArray();
        for (int index = 0; index < sends.Length; ++index)
        {
            if (index % 20 == 0) GC.Collect();
            byte[] message = await server.ReceiveAsync();
            Check(message.Length == index * 500 && message.All(value => value == index), "messages are in order");
        }
        await Task.WhenAll(sends);

        var memory = new byte[8];
        Region region = session.Expose(memory, Access.ReadWrite);
        RemoteKey key = RemoteKey.FromBytes(region.Key(server).ToBytes());
        await client.WriteAsync(key.Slice(7, 1), new byte[] { 9 });
        Check((await client.ReadAsync(key))[7] == 9 && memory[7] == 9, "a write is in place");
        await FailureOf<RdmaException>(() => client.WriteAsync(key, new byte[9]));
        region.Dispose();

        Task<byte[]> last = server.ReceiveAsync();
        await client.CloseAsync();
        Check(await last == null && await server.ReceiveAsync() == null, "a close is a null message");
        await FailureOf<ObjectDisposedException>(() => client.SendAsync(memory));
        Check((await FailureOf<RdmaException>(() => session.ConnectAsync("nowhere"))).Contains("port"), "a cause");

        Task<byte[]> waiting = (await session.ConnectAsync(address)).ReceiveAsync();
        await listener.AcceptAsync();
        Task<Endpoint> accepting = listener.AcceptAsync();
        session.Dispose();
        session.Dispose();
        Check(await waiting == null, "disposing the session ends a receive");
        await FailureOf<ObjectDisposedException>(() => accepting);
        await FailureOf<ObjectDisposedException>(() => server.ReceiveAsync());
    }

    private static void Main() => Run().GetAwaiter().GetResult();
}
