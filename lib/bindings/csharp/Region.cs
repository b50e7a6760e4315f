using System;
using System.Runtime.InteropServices;

namespace Uvrdma
{
    /// <summary>Keeps an array exposed to the session's peers.</summary>
    public sealed class Region : IDisposable
    {
        private readonly Session session;
        private readonly IntPtr handle;
        private GCHandle pin;

        internal Region(Session owner, byte[] memory, Access access)
        {
            session = owner;
            var size = (UIntPtr)memory.Length;
            pin = GCHandle.Alloc(memory, GCHandleType.Pinned);
            int status = Native.uvrdma_expose(session.Handle, pin.AddrOfPinnedObject(), size, access, out handle);
            if (status < 0) pin.Free();
            Native.Check(status);
            session.Closers.Add(Close);
        }

        /// <summary>The key that lets the peer reach the memory.</summary>
        public RemoteKey Key(Endpoint peer) => session.Loop.Call(() =>
        {
            if (!pin.IsAllocated) throw new ObjectDisposedException(nameof(Region));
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
                // The session has closed the region already.
            }
        }

        private void Close()
        {
            if (!session.Closers.Remove(Close)) return;
            Native.uvrdma_region_close(handle);
            pin.Free();
        }
    }
}
