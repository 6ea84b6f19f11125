# The other examples, built against the package of `./dev dist`. See docs/install.md.
cmake_minimum_required(VERSION 3.16)
project(tenon_examples CXX)

find_package(tenon 0.2 REQUIRED)

add_executable(paddle_program ../paddle/paddle_program.cc)
target_link_libraries(paddle_program PRIVATE tenon::tenon)

add_executable(traffic_light ../apollo/traffic_light.cc)
target_link_libraries(traffic_light PRIVATE tenon::tenon)

# <tenon/pass.h> needs C++20.
add_library(my_passes MODULE ../plugin/my_passes.cc)
target_compile_features(my_passes PRIVATE cxx_std_20)
target_link_libraries(my_passes PRIVATE tenon::tenon)
