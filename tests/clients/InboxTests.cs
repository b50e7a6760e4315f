using System;
using System.Threading;
using Uvrdma;
using static Suite;

/// <summary>The closest race of a receive or an accept: it is cancelled, and the loop has not heard of it.</summary>
internal static class InboxTests
{
    public static void WhatMeetsACancelledCallGoesToTheNextWaiter()
    {
        WithCancelledWaiter((inbox, newCall) =>
        {
            Pending<string> next = newCall();
            inbox.Take(next);
            inbox.Put("item");
            Check(next.Task.Result == "item", "the next waiter gets it");
        });
    }

    public static void WhatMeetsACancelledCallIsKeptAheadOfTheEnd()
    {
        WithCancelledWaiter((inbox, newCall) =>
        {
            inbox.Put("item");
            inbox.End(new TimeoutException());
            Pending<string> first = newCall();
            Pending<string> second = newCall();
            Check(inbox.Take(first) && first.Task.Result == "item", "it is kept");
            Check(inbox.Take(second), "the end follows");
            Fails<TimeoutException>(second.Task);
        });
    }

    private static void WithCancelledWaiter(Action<Inbox<string>, Func<Pending<string>>> test)
    {
        using (var session = new Session())
        using (new HeldLoop(session))
        {
            var source = new CancellationTokenSource();
            var inbox = new Inbox<string>();
            var givenUp = new Pending<string>(session.Loop, source.Token, Cancellation.AtOnce);
            inbox.Take(givenUp);
            source.Cancel();
            test(inbox, () => new Pending<string>(session.Loop, CancellationToken.None, Cancellation.AtOnce));
            CheckCancelled(givenUp.Task);
        }
    }
}
