// The code that doc/csharp.md shows.
using System;
using System.Buffers;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Uvrdma;

internal static class Examples
{
    public static async Task ConnectWithOptions(string address, byte[] secret, CancellationToken token)
    {
        var options = new Options
        {
            Timeout = TimeSpan.FromSeconds(2),
            PrivateData = Encoding.UTF8.GetBytes("version 3"),
        };
        using (var session = new Session(new SessionOptions { Secret = secret }))
        using (Endpoint server = await session.ConnectAsync(address, options, token))
        {
            Console.WriteLine(Encoding.UTF8.GetString(server.PrivateData));
        }
    }

    public static async Task ReceiveWithTimeout(Endpoint peer, Action<byte[]> handle)
    {
        using (var patience = new CancellationTokenSource(TimeSpan.FromSeconds(1)))
        {
            try
            {
                handle(await peer.ReceiveAsync(patience.Token));
            }
            catch (OperationCanceledException)
            {
                Console.WriteLine("nothing yet: the next receive gets the message");
            }
        }
    }

    public static async Task ReadIntoPool(
        Endpoint peer, RemoteKey key, Action<Memory<byte>> handle, CancellationToken token)
    {
        byte[] buffer = ArrayPool<byte>.Shared.Rent(4096);
        try
        {
            Memory<byte> page = buffer.AsMemory(0, 4096);
            await peer.ReadAsync(key, page, token);
            handle(page);
        }
        finally
        {
            ArrayPool<byte>.Shared.Return(buffer);
        }
    }
}
