project('echo', ['c', 'cpp'], default_options: ['cpp_std=c++20'])

uvrdma = dependency('uvrdma')
executable('echo_server', 'echo_server.cpp', dependencies: uvrdma)
executable('echo_client', 'echo_client.cpp', dependencies: uvrdma)
executable('cpp_with_secret', 'with_secret.cpp', dependencies: uvrdma)
executable('c_with_secret', 'with_secret.c', dependencies: uvrdma)
