public_include = include_directories('.')

install_headers(
  'uvrdma/advice.hpp',
  'uvrdma/buffer.hpp',
  'uvrdma/callback.hpp',
  'uvrdma/calls.hpp',
  'uvrdma/coro.hpp',
  'uvrdma/coro_arguments.hpp',
  'uvrdma/coro_calls.hpp',
  'uvrdma/coro_handover.hpp',
  'uvrdma/coro_messages.hpp',
  'uvrdma/coro_pending.hpp',
  'uvrdma/coro_task.hpp',
  'uvrdma/coro_waiting.hpp',
  'uvrdma/endpoint.hpp',
  'uvrdma/error.hpp',
  'uvrdma/export.h',
  'uvrdma/export.hpp',
  'uvrdma/gather.hpp',
  'uvrdma/group.hpp',
  'uvrdma/listener.hpp',
  'uvrdma/options.hpp',
  'uvrdma/payload.hpp',
  'uvrdma/region.hpp',
  'uvrdma/remote_key.hpp',
  'uvrdma/session.hpp',
  'uvrdma/stream.hpp',
  'uvrdma/timer.hpp',
  'uvrdma/uvrdma.h',
  'uvrdma/uvrdma.hpp',
  'uvrdma/version.h',
  subdir: 'uvrdma',
)
install_headers(
  'uvrdma/c/calls.h',
  'uvrdma/c/common.h',
  'uvrdma/c/endpoint.h',
  'uvrdma/c/group.h',
  'uvrdma/c/listener.h',
  'uvrdma/c/options.h',
  'uvrdma/c/region.h',
  'uvrdma/c/session.h',
  'uvrdma/c/stream.h',
  subdir: 'uvrdma/c',
)
if has_verbs
  install_headers('uvrdma/verbs.hpp', subdir: 'uvrdma')
endif
