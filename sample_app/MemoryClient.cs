// Talks to a memory_server from C#: writes its page, reads it back, and has the server confirm.
using System;
using System.Linq;
using System.Text;
using System.Threading.Tasks;
using Uvrdma;

internal static class MemoryClient
{
    private static void Verify(string what, byte[] found, byte[] expected)
    {
        if (found == null || !found.SequenceEqual(expected))
        {
            throw new Exception(what + " gave wrong data");
        }
        Console.WriteLine($"client: {what} verified: {Encoding.UTF8.GetString(found)}");
    }

    private static async Task Run(string address)
    {
        byte[] note = Encoding.UTF8.GetBytes("written from C#");
        using (var session = new Session())
        using (Endpoint server = await session.ConnectAsync(address))
        {
            RemoteKey page = RemoteKey.FromBytes(await server.ReceiveAsync());
            RemoteKey endOfPage = page.Slice(page.Size - note.Length, note.Length);
            await server.WriteAsync(endOfPage, note);
            byte[] written = await server.ReadAsync(endOfPage);
            Verify("write", written, note);

            byte[] startOfPage = await server.ReadAsync(page.Slice(0, 6));
            Verify("read", startOfPage, Encoding.UTF8.GetBytes("uvrdma"));

            await server.SendAsync(note);
            byte[] reply = await server.ReceiveAsync();
            Verify("send", reply, note);
        }
    }

    private static int Main(string[] arguments)
    {
        if (arguments.Length != 1)
        {
            Console.Error.WriteLine("usage: MemoryClient ADDRESS");
            return 1;
        }
        try
        {
            Run(arguments[0]).GetAwaiter().GetResult();
            return 0;
        }
        catch (Exception error)
        {
            Console.Error.WriteLine(error.Message);
            return 1;
        }
    }
}
