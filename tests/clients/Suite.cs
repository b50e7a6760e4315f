using System;
using System.Linq;
using System.Reflection;
using System.Threading.Tasks;
using Uvrdma;

/// <summary>Runs each public method of each class whose name ends in "Tests". It takes the source folder.</summary>
internal static class Suite
{
    private static readonly TimeSpan Patience = TimeSpan.FromSeconds(60);

    public static string SourceFolder { get; private set; }

    public static void Check(bool holds, string what)
    {
        if (!holds) throw new Exception("failed: " + what);
    }

    public static T Throws<T>(Action call) where T : Exception
    {
        try
        {
            call();
        }
        catch (T error)
        {
            return error;
        }
        throw new Exception("expected " + typeof(T).Name);
    }

    public static T Fails<T>(Task task) where T : Exception => Throws<T>(() => task.GetAwaiter().GetResult());

    public static void CheckCancelled(Task task)
    {
        Fails<OperationCanceledException>(task);
        Check(task.IsCanceled, "the task is cancelled");
    }

    /// <summary>Returns once the session's thread has taken up all earlier calls.</summary>
    public static void CatchUp(Session session) => session.Expose(new byte[1], Access.Read).Dispose();

    private static bool Passes(MethodInfo test)
    {
        Console.WriteLine($"{test.DeclaringType.Name}.{test.Name}");
        Task run = Task.Factory.StartNew(() => test.Invoke(null, null), TaskCreationOptions.LongRunning);
        try
        {
            if (run.Wait(Patience)) return true;
            Console.WriteLine("failed: it does not end");
            Environment.Exit(1);
        }
        catch (AggregateException error)
        {
            Console.WriteLine(error.InnerException.InnerException);
        }
        return false;
    }

    private static int Main(string[] arguments)
    {
        SourceFolder = arguments[0];
        MethodInfo[] tests = typeof(Suite).Assembly.GetTypes()
            .Where(type => type.Name.EndsWith("Tests"))
            .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static))
            .ToArray();
        int passed = tests.Count(Passes);
        Console.WriteLine($"{passed} of {tests.Length} passed");
        return passed > 0 && passed == tests.Length ? 0 : 1;
    }
}
