rsocket_dep = declare_dependency(
  link_with: static_library(
    'rsocket_stream',
    'channel.cpp',
    'connecting.cpp',
    'receive_ring.cpp',
    'send_window.cpp',
    'stream.cpp',
    'wire.cpp',
    dependencies: [uvrdma_dep, ibverbs],
  ),
  dependencies: [uvrdma_dep, ibverbs],
)

rsocket_samples = [
  executable('rsocket_cat', 'cat.cpp', dependencies: rsocket_dep),
  executable('rsocket_echo', 'echo.cpp', dependencies: rsocket_dep),
]
