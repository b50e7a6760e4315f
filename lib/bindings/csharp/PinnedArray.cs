using System;
using System.Runtime.InteropServices;

namespace Uvrdma
{
    /// <summary>Keeps the collector from moving an array. A null array has the address 0 and no bytes.</summary>
    internal sealed class PinnedArray : IDisposable
    {
        private GCHandle pin;

        public PinnedArray(byte[] bytes)
        {
            if (bytes == null) return;
            pin = GCHandle.Alloc(bytes, GCHandleType.Pinned);
            Address = pin.AddrOfPinnedObject();
            Size = (UIntPtr)bytes.Length;
        }

        public IntPtr Address { get; }
        public UIntPtr Size { get; }

        public void Dispose()
        {
            if (pin.IsAllocated) pin.Free();
        }
    }
}
