csharp_sources = files(
  'Endpoint.cs',
  'Inbox.cs',
  'Listener.cs',
  'LoopThread.cs',
  'LostWork.cs',
  'MemoryOverloads.cs',
  'Native.cs',
  'NativeOptions.cs',
  'Options.cs',
  'Pending.cs',
  'PinnedArray.cs',
  'QueueRoom.cs',
  'Redialer.cs',
  'Region.cs',
  'Session.cs',
  'SessionLog.cs',
  'SessionOptions.cs',
  'Values.cs',
)
# Mono has Memory<T>, but mcs defines no symbol that says so.
csharp_with_memory = [csharp, '-define:UVRDMA_MEMORY']
csharp_binding = custom_target(
  input: csharp_sources,
  output: ['Uvrdma.Net.dll', 'Uvrdma.Net.xml'],
  command: [csharp_with_memory, '-target:library', '-out:@OUTPUT0@', '-doc:@OUTPUT1@', '@INPUT@'],
  build_by_default: true,
)
