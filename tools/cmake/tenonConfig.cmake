# Defines tenon::tenon, with the headers of tenon and of its Paddle and Apollo facades.
if(TARGET tenon::tenon)
  return()
endif()

get_filename_component(_tenon_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(tenon::tenon SHARED IMPORTED)
# The program links tenon's libstdc++, since the compiler's own may be too old for libtenon.so.
set_target_properties(tenon::tenon PROPERTIES
  IMPORTED_LOCATION "${_tenon_root}/lib/libtenon.so"
  IMPORTED_SONAME libtenon.so
  INTERFACE_COMPILE_FEATURES cxx_std_17
  INTERFACE_INCLUDE_DIRECTORIES "${_tenon_root}/include"
  INTERFACE_LINK_LIBRARIES "${_tenon_root}/lib/libstdc++.so.6")
unset(_tenon_root)
