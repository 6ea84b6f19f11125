# A chip in a plugin, built against the package of `./dev dist`. See docs/write-a-target.md.
cmake_minimum_required(VERSION 3.16)
project(npu CXX)

find_package(tenon 0.3 REQUIRED)

add_library(npu MODULE backend.cc conv_act.cc passes.cc plugin.cc)
target_compile_features(npu PRIVATE cxx_std_20)
target_compile_options(npu PRIVATE -O2)
target_link_libraries(npu PRIVATE tenon::tenon)
# pipeline.json looks for it beside itself.
set_target_properties(npu PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
