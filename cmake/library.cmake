# Defines libingot.
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT DLPACK_INCLUDE_DIR)
  if(SKBUILD OR INGOT_TESTS OR INGOT_PACKAGE)
    message(FATAL_ERROR "dlpack/dlpack.h was not found: install libdlpack-dev")
  endif()
  message(STATUS "dlpack/dlpack.h was not found (DLPACK_INCLUDE_DIR may name its folder): "
                 "this build has no libingot")
  return()
endif()

file(GLOB api_sources CONFIGURE_DEPENDS src/api/*.c)
add_library(ingot_api OBJECT ${api_sources})
set_target_properties(ingot_api PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(ingot_api SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})
target_link_libraries(ingot_api PUBLIC ingot_core)

set(exports ${PROJECT_SOURCE_DIR}/src/api/ingot.map)
add_library(libingot SHARED)
target_link_libraries(libingot PRIVATE ingot_api)
target_link_options(libingot PRIVATE "LINKER:--version-script=${exports}" "LINKER:-z,text")
set_target_properties(libingot PROPERTIES OUTPUT_NAME ingot EXPORT_NAME ingot SOVERSION 0
                      LINK_DEPENDS ${exports})
