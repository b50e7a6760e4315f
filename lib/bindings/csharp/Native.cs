using System;
using System.Runtime.InteropServices;

namespace Uvrdma
{
    /// <summary>The parts of uvrdma.h and uv.h that the binding uses.</summary>
    internal static class Native
    {
        public const string Library = "uvrdma";
        private const string Libuv = "uv";

        public const int EndOfFile = -4095; // UV_EOF
        public const int AsyncHandle = 1; // UV_ASYNC
        public const int RunDefault = 0; // UV_RUN_DEFAULT
        public const int RunNoWait = 2; // UV_RUN_NOWAIT
        public const int KeySize = 24; // UVRDMA_REMOTE_KEY_SIZE
        public static readonly int NoBufferSpace = // UV_ENOBUFS
            Environment.OSVersion.Platform == PlatformID.Win32NT ? -4060 : -105;

        public delegate void DoneCallback(int status, IntPtr user);
        public delegate void EndpointCallback(IntPtr endpoint, int status, IntPtr user);
        public delegate void ReceiveCallback(IntPtr endpoint, int status, IntPtr data, UIntPtr size, IntPtr user);
        public delegate void RequestCallback(IntPtr request, IntPtr user);
        public delegate void LogCallback(IntPtr line, IntPtr user);
        public delegate void HandleCallback(IntPtr handle);

        /// <summary>The exception for a status. It must be made on the thread that was given the status.</summary>
        public static RdmaException Failure(int status, byte[] privateData = null) =>
            new RdmaException(status, Marshal.PtrToStringAnsi(uvrdma_error_message()), privateData);

        public static byte[] Copy(IntPtr data, UIntPtr size)
        {
            var bytes = new byte[(int)size];
            if (bytes.Length > 0) Marshal.Copy(data, bytes, 0, bytes.Length);
            return bytes;
        }

        public static void Check(int status)
        {
            if (status < 0) throw Failure(status);
        }

        [DllImport(Library)]
        public static extern IntPtr uvrdma_error_message();
        [DllImport(Library)]
        public static extern int uvrdma_session_open(IntPtr loop, ref NativeSessionOptions options, out IntPtr session);
        [DllImport(Library)]
        public static extern int uvrdma_session_open_with_secret(
            IntPtr loop, ref NativeSessionOptions options, byte[] secret, UIntPtr size, out IntPtr session);
        [DllImport(Library)]
        public static extern void uvrdma_session_close(IntPtr session, DoneCallback closed, IntPtr user);
        [DllImport(Library)]
        public static extern int uvrdma_session_on_log(IntPtr session, LogCallback writeLine, IntPtr user);
        [DllImport(Library)]
        public static extern int uvrdma_session_log(IntPtr session, string line);
        [DllImport(Library)]
        public static extern int uvrdma_start_timer(
            IntPtr session, ulong delayMs, DoneCallback done, IntPtr user, IntPtr timer);
        [DllImport(Library)]
        public static extern int uvrdma_listen(IntPtr session, string address, ref NativeOptions options,
            EndpointCallback accept, IntPtr user, out IntPtr listener);
        [DllImport(Library)]
        public static extern int uvrdma_listener_on_request(IntPtr listener, RequestCallback decide, IntPtr user);
        [DllImport(Library)]
        public static extern int uvrdma_request_accept(
            IntPtr request, byte[] privateData, UIntPtr size, EndpointCallback done, IntPtr user);
        [DllImport(Library)]
        public static extern int uvrdma_request_reject(IntPtr request, byte[] privateData, UIntPtr size);
        [DllImport(Library)]
        public static extern int uvrdma_listener_port(IntPtr listener);
        [DllImport(Library)]
        public static extern void uvrdma_listener_close(IntPtr listener);
        [DllImport(Library)]
        public static extern int uvrdma_connect_ex(IntPtr session, string address, ref NativeOptions options,
            IntPtr makePrivateData, EndpointCallback done, IntPtr user, out IntPtr attempt);
        [DllImport(Library)]
        public static extern int uvrdma_keep_connected(IntPtr session, string address, ref NativeOptions options,
            EndpointCallback onEndpoint, IntPtr user, out IntPtr attempt);
        [DllImport(Library)]
        public static extern void uvrdma_attempt_cancel(IntPtr attempt);
        [DllImport(Library)]
        public static extern IntPtr uvrdma_attempt_private_data(IntPtr attempt, out UIntPtr size);
        [DllImport(Library)]
        public static extern int uvrdma_send(
            IntPtr endpoint, IntPtr data, UIntPtr size, DoneCallback done, IntPtr user);
        [DllImport(Library)]
        public static extern int uvrdma_recv_start(IntPtr endpoint, ReceiveCallback receive, IntPtr user);
        [DllImport(Library)]
        public static extern int uvrdma_recv_stop(IntPtr endpoint);
        [DllImport(Library)]
        public static extern int uvrdma_write(
            IntPtr endpoint, ref RemoteKey target, IntPtr data, UIntPtr size, DoneCallback done, IntPtr user);
        [DllImport(Library)]
        public static extern int uvrdma_read(
            IntPtr endpoint, ref RemoteKey source, IntPtr data, UIntPtr size, DoneCallback done, IntPtr user);
        [DllImport(Library)]
        public static extern int uvrdma_drain(IntPtr endpoint, DoneCallback done, IntPtr user);
        [DllImport(Library)]
        public static extern UIntPtr uvrdma_max_queued_bytes(IntPtr endpoint);
        [DllImport(Library)]
        public static extern int uvrdma_on_close(IntPtr endpoint, DoneCallback closed, IntPtr user);
        [DllImport(Library)]
        public static extern int uvrdma_has_unconfirmed_work(IntPtr endpoint);
        [DllImport(Library)]
        public static extern int uvrdma_has_unread_messages(IntPtr endpoint);
        [DllImport(Library)]
        public static extern int uvrdma_is_open(IntPtr endpoint);
        [DllImport(Library)]
        public static extern ulong uvrdma_max_message_size(IntPtr endpoint);
        [DllImport(Library)]
        public static extern int uvrdma_is_plain(IntPtr endpoint);
        [DllImport(Library)]
        public static extern void uvrdma_abort(IntPtr endpoint);
        [DllImport(Library)]
        public static extern void uvrdma_abort_operations(IntPtr endpoint);
        [DllImport(Library)]
        public static extern void uvrdma_close(IntPtr endpoint, DoneCallback closed, IntPtr user);
        [DllImport(Library)]
        public static extern Transport uvrdma_transport(IntPtr endpoint);
        [DllImport(Library)]
        public static extern int uvrdma_shares_memory(IntPtr endpoint);
        [DllImport(Library)]
        public static extern int uvrdma_is_encrypted(IntPtr endpoint);
        [DllImport(Library)]
        public static extern IntPtr uvrdma_peer_address(IntPtr endpoint);
        [DllImport(Library)]
        public static extern IntPtr uvrdma_private_data(IntPtr endpoint, out UIntPtr size);
        [DllImport(Library)]
        public static extern int uvrdma_expose(
            IntPtr session, IntPtr memory, UIntPtr size, Access access, out IntPtr region);
        [DllImport(Library)]
        public static extern int uvrdma_region_key(IntPtr region, IntPtr peer, out RemoteKey key);
        [DllImport(Library)]
        public static extern void uvrdma_region_close(IntPtr region);
        [DllImport(Library)]
        public static extern int uvrdma_remote_key_to_bytes(ref RemoteKey key, [Out] byte[] bytes);
        [DllImport(Library)]
        public static extern int uvrdma_remote_key_from_bytes(byte[] bytes, UIntPtr size, out RemoteKey key);
        [DllImport(Libuv)]
        public static extern IntPtr uv_loop_size();
        [DllImport(Libuv)]
        public static extern IntPtr uv_handle_size(int type);
        [DllImport(Libuv)]
        public static extern int uv_loop_init(IntPtr loop);
        [DllImport(Libuv)]
        public static extern int uv_loop_close(IntPtr loop);
        [DllImport(Libuv)]
        public static extern int uv_run(IntPtr loop, int mode);
        [DllImport(Libuv)]
        public static extern void uv_stop(IntPtr loop);
        [DllImport(Libuv)]
        public static extern int uv_async_init(IntPtr loop, IntPtr handle, HandleCallback wake);
        [DllImport(Libuv)]
        public static extern int uv_async_send(IntPtr handle);
        [DllImport(Libuv)]
        public static extern void uv_close(IntPtr handle, HandleCallback closed);
    }
}
