# find_package(ingot) defines the target ingot::ingot.
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT DLPACK_INCLUDE_DIR)
  set(ingot_FOUND FALSE)
  set(ingot_NOT_FOUND_MESSAGE
      "ingot.h includes dlpack/dlpack.h: install libdlpack-dev, or set DLPACK_INCLUDE_DIR")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/ingot-targets.cmake")
set_property(TARGET ingot::ingot APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES
             "${DLPACK_INCLUDE_DIR}")
