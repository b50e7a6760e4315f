using System;
using System.Threading;

namespace Uvrdma
{
    /// <summary>Keeps memory exposed to the session's peers.</summary>
    public sealed class Region : IDisposable
    {
        private readonly Session session;
        private IntPtr handle;
        private IDisposable pin;

        /// <summary>Makes the native call that exposes the memory, and returns its status.</summary>
        internal delegate int Exposer(out IntPtr region);

        /// <summary>Takes over the pin, even if it throws.</summary>
        internal Region(Session owner, IDisposable memoryPin, Exposer expose)
        {
            session = owner;
            pin = memoryPin;
            try
            {
                session.Loop.Call(() =>
                {
                    Native.Check(expose(out handle));
                    return session.Regions.Add(this);
                });
            }
            catch
            {
                Unpin();
                throw;
            }
        }

        /// <summary>The key that lets the peer reach the memory.</summary>
        public RemoteKey Key(Endpoint peer) => session.Loop.Call(() =>
        {
            if (!session.Regions.Contains(this)) throw new ObjectDisposedException(nameof(Region));
            Native.Check(Native.uvrdma_region_key(handle, peer.HandleIn(session), out RemoteKey key));
            return key;
        });

        /// <summary>Revokes every key. Once this returns, no peer touches the memory.</summary>
        public void Dispose()
        {
            try
            {
                session.Loop.Call(() =>
                {
                    Close();
                    return true;
                });
            }
            catch (ObjectDisposedException)
            {
                // The session closes the region, but another thread may still be in the middle of that.
                session.Loop.WaitForEnd();
            }
            Unpin();
        }

        /// <summary>Belongs to the loop's thread.</summary>
        internal void Close()
        {
            if (session.Regions.Remove(this)) Native.uvrdma_region_close(handle);
        }

        /// <summary>Must not run on the loop, because a MemoryManager unpins with the user's code.</summary>
        internal void Unpin() => Interlocked.Exchange(ref pin, null)?.Dispose();
    }
}
