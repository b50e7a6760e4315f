csharp_binding = custom_target(
  input: ['Endpoint.cs', 'Listener.cs', 'LoopThread.cs', 'Native.cs', 'Region.cs', 'Session.cs', 'Values.cs'],
  output: ['Uvrdma.Net.dll', 'Uvrdma.Net.xml'],
  command: [csharp, '-target:library', '-out:@OUTPUT0@', '-doc:@OUTPUT1@', '@INPUT@'],
  build_by_default: true,
)
