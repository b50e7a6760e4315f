using System;
using System.Collections.Generic;
using System.Threading.Tasks;

namespace Uvrdma
{
    /// <summary>
    /// Holds an endpoint's operations to MaxQueuedBytes. It decides on the caller's thread, so that it also counts
    /// those on their way to the loop. It counts at least what the library does, which therefore never refuses.
    /// </summary>
    internal sealed class QueueRoom
    {
        /// <summary>What each operation counts for, here and in the library.</summary>
        public const int FixedCost = 512;

        private readonly object gate = new object();
        private readonly long limit;
        private readonly Action<RdmaException> onRefusal;
        private readonly LinkedList<long> costs = new LinkedList<long>();
        private readonly LinkedList<Action> drains = new LinkedList<Action>();
        private long heldBytes;
        private RdmaException refusal;

        /// <summary>The action gets each new refusal, on the thread whose call it fails.</summary>
        public QueueRoom(long maxQueuedBytes, Action<RdmaException> onNewRefusal)
        {
            limit = maxQueuedBytes;
            onRefusal = onNewRefusal;
        }

        /// <summary>The last refusal, unless it is over.</summary>
        public RdmaException Refusal
        {
            get { lock (gate) return refusal; }
        }

        /// <summary>The oldest operation does not count, so one of any size can be followed by another.</summary>
        private long CountedBytes => costs.Count == 0 ? 0 : heldBytes - costs.First.Value;
        private bool IsHalfEmpty => CountedBytes <= limit / 2;

        /// <summary>
        /// Gives start the action that frees the operation's room, or else returns a task that has failed. A refusal
        /// lasts until the program has heard of it, because a task can fail between any two calls of its thread.
        /// </summary>
        public Task<T> Admit<T>(long ownBytes, Func<Action, Task<T>> start)
        {
            lock (gate)
            {
                if (refusal != null && LostWork.IsHeard(refusal)) refusal = null;
                if (refusal == null && CountedBytes >= limit) Refuse();
                if (refusal != null) return Task.FromException<T>(refusal);
                LinkedListNode<long> cost = costs.AddLast(FixedCost + ownBytes);
                heldBytes += cost.Value;
                return start(() => Free(cost)); // under the lock, so that the loop gets them in this order
            }
        }

        /// <summary>Ends that refusal, but no later one.</summary>
        public void EndRefusal(RdmaException ended)
        {
            lock (gate)
            {
                if (refusal == ended) refusal = null;
            }
        }

        /// <summary>Runs drained on the loop once there is room, unless the call is cancelled first.</summary>
        public void AwaitRoom<T>(Pending<T> call, Action drained)
        {
            lock (gate)
            {
                LinkedListNode<Action> place = drains.AddLast(() =>
                {
                    call.OnCancel = null;
                    drained();
                });
                call.OnCancel = () =>
                {
                    lock (gate) drains.Remove(place);
                };
                RunDrains();
            }
        }

        private void Refuse()
        {
            string cause = $"the queue is full, and MaxQueuedBytes is {limit}: await DrainAsync, or raise it";
            refusal = new RdmaException(Native.NoBufferSpace, cause, null);
            onRefusal(refusal);
        }

        private void Free(LinkedListNode<long> cost)
        {
            lock (gate)
            {
                if (cost.List == null) return;
                costs.Remove(cost);
                heldBytes -= cost.Value;
                RunDrains();
            }
        }

        private void RunDrains()
        {
            while (drains.Count > 0 && IsHalfEmpty)
            {
                Action drained = drains.First.Value;
                drains.RemoveFirst();
                drained();
            }
        }
    }
}
