using System;
using System.Threading;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>When the task of a cancelled call ends.</summary>
    internal enum Cancellation
    {
        /// <summary>On the thread that cancels. A result that comes later is refused by Complete.</summary>
        AtOnce,
        /// <summary>When the library has answered, and so has let go of the caller's memory.</summary>
        OnAnswer,
    }

    /// <summary>A call's task, and its tie to a token. Once the call has started, it belongs to the loop.</summary>
    internal sealed class Pending<T>
    {
        private readonly TaskCompletionSource<T> source =
            new TaskCompletionSource<T>(TaskCreationOptions.RunContinuationsAsynchronously);
        private readonly CancellationToken token;
        private readonly CancellationTokenRegistration registration;
        private readonly Action onEnd;

        /// <summary>Complete, Fail and Cancel run beforeEnd first.</summary>
        public Pending(
            LoopThread loop, CancellationToken cancellationToken, Cancellation cancellation, Action beforeEnd = null)
        {
            onEnd = beforeEnd;
            token = cancellationToken;
            if (!token.CanBeCanceled) return;
            registration = token.Register(() =>
            {
                if (cancellation == Cancellation.AtOnce) source.TrySetCanceled(token);
                loop.Post(() => OnCancel?.Invoke());
            });
        }

        public Task<T> Task => source.Task;

        /// <summary>Runs on the loop if the token is cancelled before Complete, Fail or Cancel.</summary>
        public Action OnCancel { get; set; }

        /// <summary>Returns false if the task was cancelled first. The result is then still the caller's.</summary>
        public bool Complete(T result)
        {
            onEnd?.Invoke();
            bool isTaken = source.TrySetResult(result);
            Detach();
            return isTaken;
        }

        public void Fail(Exception error)
        {
            onEnd?.Invoke();
            // Calls that share a token all count as cancelled, even if the first of them has aborted the others.
            if (token.IsCancellationRequested) source.TrySetCanceled(token);
            else source.TrySetException(error);
            Detach();
        }

        public void Cancel()
        {
            onEnd?.Invoke();
            source.TrySetCanceled(token);
            Detach();
        }

        /// <summary>It comes last, or a task could still get a result after the token's Cancel has returned.</summary>
        private void Detach()
        {
            OnCancel = null;
            registration.Dispose();
        }
    }
}
