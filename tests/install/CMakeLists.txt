cmake_minimum_required(VERSION 3.16)
project(echo C CXX)

find_package(uvrdma 0.2 REQUIRED)
add_executable(echo_server echo_server.cpp)
target_link_libraries(echo_server uvrdma::uvrdma)

add_executable(echo_client echo_client.cpp)
target_link_libraries(echo_client uvrdma::static)
add_executable(c_client c_client.c)
target_link_libraries(c_client uvrdma::uvrdma)
