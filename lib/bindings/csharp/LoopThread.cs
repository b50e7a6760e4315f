using System;
using System.Collections.Generic;
using System.IO;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>A libuv loop on its own thread, where all native calls are made. No continuation runs on it.</summary>
    internal sealed class LoopThread
    {
        private readonly IntPtr loop = Marshal.AllocHGlobal(Native.uv_loop_size());
        private readonly IntPtr wakeUpHandle = Marshal.AllocHGlobal(Native.uv_handle_size(Native.AsyncHandle));
        private readonly List<Action> posted = new List<Action>();
        private readonly Native.HandleCallback wake;
        private readonly Thread thread;
        private bool isEnding;

        public LoopThread()
        {
            wake = _ => RunPosted();
            if (Native.uv_loop_init(loop) < 0 || Native.uv_async_init(loop, wakeUpHandle, wake) < 0)
            {
                throw new IOException("cannot make a libuv loop");
            }
            thread = new Thread(Run) { IsBackground = true, Name = "uvrdma" };
            thread.Start();
        }

        public IntPtr Handle => loop;

        /// <summary>What native code may still reach, which the collector must not take.</summary>
        public HashSet<object> Roots { get; } = new HashSet<object>();

        /// <summary>Runs start on the loop, unless it is cancelled first. It ends the call later, or throws.</summary>
        public Task<T> Start<T>(
            CancellationToken token, Cancellation cancellation, Action<Pending<T>> start, Action beforeEnd = null)
        {
            var call = new Pending<T>(this, token, cancellation, beforeEnd);
            bool isPosted = !token.IsCancellationRequested && Post(() =>
            {
                try
                {
                    if (token.IsCancellationRequested) call.Cancel();
                    else start(call);
                }
                catch (Exception error)
                {
                    call.Fail(error);
                }
            });
            // With a token that is cancelled, this cancels the task.
            if (!isPosted) call.Fail(new ObjectDisposedException(nameof(Session)));
            return call.Task;
        }

        /// <summary>Runs function on the loop, and waits for its result.</summary>
        public T Call<T>(Func<T> function) =>
            Start<T>(CancellationToken.None, Cancellation.OnAnswer, call => call.Complete(function()))
                .GetAwaiter().GetResult();

        /// <summary>Has the loop run action. Returns false once the loop is ending.</summary>
        public bool Post(Action action, bool isLast = false)
        {
            lock (posted)
            {
                if (isEnding) return false;
                isEnding = isLast;
                posted.Add(action);
                Native.uv_async_send(wakeUpHandle);
                return true;
            }
        }

        /// <summary>Runs last as the loop's final action, and waits until the loop has nothing left to do.</summary>
        public void End(Action last)
        {
            Action finish = () =>
            {
                last();
                Native.uv_close(wakeUpHandle, null);
            };
            Post(finish, isLast: true);
            WaitForEnd();
        }

        /// <summary>Mono cannot exit while a thread waits in native code, so the loop polls from now on.</summary>
        public void AllowExit() => Post(() => Native.uv_stop(loop));

        public void WaitForEnd() => thread.Join();

        private void RunPosted()
        {
            Action[] actions;
            lock (posted)
            {
                actions = posted.ToArray();
                posted.Clear();
            }
            foreach (Action action in actions) action();
        }

        private void Run()
        {
            Native.uv_run(loop, Native.RunDefault);
            while (Native.uv_run(loop, Native.RunNoWait) != 0) Thread.Sleep(1); // only after AllowExit
            Native.uv_loop_close(loop);
            Marshal.FreeHGlobal(wakeUpHandle);
            Marshal.FreeHGlobal(loop);
            GC.KeepAlive(this);
        }
    }
}
