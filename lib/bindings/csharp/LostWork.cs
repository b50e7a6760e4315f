using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>
    /// Logs one line for an endpoint whose work has failed, unless the program has heard of that. It belongs to the
    /// loop's thread.
    /// </summary>
    internal sealed class LostWork
    {
        private readonly LoopThread loop;
        private readonly SessionLog log;
        /// <summary>The failures of each status. One that is heard speaks for all. Null once they are judged.</summary>
        private readonly Dictionary<int, List<Exception>> failures = new Dictionary<int, List<Exception>>();
        /// <summary>The failures that can tell of a dropped send. Null unless one waits to be judged.</summary>
        private List<Exception> failuresSinceDrop;
        private bool isReported;

        static LostWork()
        {
            // This finds a failure that was awaited, and then ended a task of the user's that nobody awaits.
            TaskScheduler.UnobservedTaskException += (_, unobserved) => TellUnobserved(unobserved.Exception);
        }

        public LostWork(LoopThread loopThread, SessionLog sessionLog)
        {
            loop = loopThread;
            log = sessionLog;
        }

        /// <summary>The exception for a status of this endpoint.</summary>
        public RdmaException Failure(int status)
        {
            RdmaException failure = Native.Failure(status);
            Watch(failure);
            failuresSinceDrop?.Add(failure);
            return failure;
        }

        /// <summary>Notes a refusal for room. Any thread may call this.</summary>
        public void NoteRefusal(RdmaException refusal)
        {
            Watch(refusal);
            loop.Post(() => Note(Native.NoBufferSpace, refusal));
        }

        /// <summary>Reports the failure a little later, unless the program has heard of its cause by then.</summary>
        public void Note(int status, Exception failure)
        {
            if (failures.TryGetValue(status, out List<Exception> others))
            {
                others?.Add(failure);
                return;
            }
            failures.Add(status, new List<Exception> { failure });
            log.CheckSoon(() =>
            {
                if (!failures[status].Any(IsHeard)) Report((failure as RdmaException)?.Cause ?? failure.Message);
                failures[status] = null;
            });
        }

        /// <summary>
        /// Reports the drop a little later, unless the program has by then heard of a later failure, or of the one that
        /// waits behind the messages. That one may be null.
        /// </summary>
        public void NoteDroppedSend(string cause, Exception waitingFailure)
        {
            if (failuresSinceDrop != null) return;
            failuresSinceDrop = new List<Exception>();
            if (waitingFailure != null) failuresSinceDrop.Add(waitingFailure);
            log.CheckSoon(() =>
            {
                if (!failuresSinceDrop.Any(IsHeard)) Report(cause);
                failuresSinceDrop = null;
            });
        }

        public void Report(string cause)
        {
            if (isReported) return;
            isReported = true;
            log.Write("work may have been lost: " + cause);
        }

        /// <summary>Whether it has been thrown or looked at. A task does not tell whether it was observed.</summary>
        public static bool IsHeard(Exception failure) =>
            failure.StackTrace != null || (failure as RdmaException)?.IsRead == true;

        /// <summary>AggregateException.Flatten would read the messages, which counts as hearing of them.</summary>
        private static void TellUnobserved(Exception failure)
        {
            (failure as RdmaException)?.OnUnobserved?.Invoke();
            if (!(failure is AggregateException several)) return;
            foreach (Exception inner in several.InnerExceptions) TellUnobserved(inner);
        }

        private void Watch(RdmaException failure) =>
            failure.OnUnobserved = () => loop.Post(() => Report(failure.Cause));
    }
}
