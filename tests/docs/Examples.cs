// The code that doc/csharp.md shows.
using System;
using System.Text;
using System.Threading.Tasks;
using Uvrdma;

internal static class Examples
{
    public static async Task UseMemory(string address, byte[] note)
    {
        using (var session = new Session())
        using (Endpoint server = await session.ConnectAsync(address))
        {
            RemoteKey key = RemoteKey.FromBytes(await server.ReceiveAsync());
            await server.WriteAsync(key, note);
            byte[] written = await server.ReadAsync(key.Slice(0, note.Length));
            Console.WriteLine(Encoding.UTF8.GetString(written));
            await server.CloseAsync();
        }
    }
}
