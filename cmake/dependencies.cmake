# Defines the target `ingot_dependencies`. Libraries are linked statically, so that the program
# runs on hosts that lack them. libcurl, libmicrohttpd, Open MPI and NVIDIA's libraries are loaded at
# run time instead.
include(CheckCSourceCompiles)

add_library(ingot_dependencies INTERFACE)

set(is_shared "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,SHARED_LIBRARY>")
foreach(name json-c yaml pcre2-8 utf8proc xxhash crypto png z zstd lz4 snappy stdc++ seccomp)
  # The paths are for libstdc++: Snappy is C++ behind a C interface.
  find_library(LIBRARY_${name} NAMES lib${name}.a ${name} REQUIRED
               PATHS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
  set(library ${LIBRARY_${name}})
  if(name STREQUAL png)
    # Debian's archive of it cannot go into a shared library.
    set(library "$<IF:${is_shared},png,${library}>")
  elseif(name STREQUAL seccomp AND INGOT_PACKAGE)
    # It is under the LGPL: whoever hands on a static copy must offer its source too.
    set(library seccomp)
  endif()
  target_link_libraries(ingot_dependencies INTERFACE ${library})
endforeach()

find_path(MICROHTTPD_INCLUDE_DIR microhttpd.h REQUIRED)
target_include_directories(ingot_dependencies SYSTEM INTERFACE ${MICROHTTPD_INCLUDE_DIR})

# Sets `result` to whether `source` compiles. It is not cached, as the headers may be updated.
function(headers_compile result folder source)
  set(CMAKE_REQUIRED_INCLUDES ${folder})
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_c_source_compiles("${source}" compiles)
  set(${result} ${compiles} PARENT_SCOPE)
  unset(compiles CACHE)
endfunction()

find_library(LIBRARY_xsmm libxsmm.a)
find_library(LIBRARY_xsmmnoblas libxsmmnoblas.a)
headers_compile(has_libxsmm_1 "" "
  #include <libxsmm.h>
  int size = sizeof &libxsmm_bsmmdispatch_reducebatch_strd;")
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  message(STATUS "CPU matrix products take the portable path on ${CMAKE_SYSTEM_PROCESSOR}")
elseif(LIBRARY_xsmm AND LIBRARY_xsmmnoblas AND has_libxsmm_1)
  target_link_libraries(ingot_dependencies INTERFACE ${LIBRARY_xsmm} ${LIBRARY_xsmmnoblas})
  target_compile_definitions(ingot_dependencies INTERFACE INGOT_HAVE_LIBXSMM)
else()
  message(STATUS "libxsmm 1.17 was not found: CPU matrix products take a slower path")
endif()

if(NOT INGOT_FUZZ)
  find_path(CUDA_INCLUDE_DIR nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
            PATH_SUFFIXES include)
endif()
if(CUDA_INCLUDE_DIR)
  headers_compile(has_cuda_12 ${CUDA_INCLUDE_DIR} "
    #include <cublasLt.h>
    #include <cuda.h>
    _Static_assert(CUDA_VERSION >= 12000, \"too old\");")
  if(NOT has_cuda_12)
    message(STATUS "The headers in ${CUDA_INCLUDE_DIR} are incomplete, or older than CUDA 12")
    set_property(CACHE CUDA_INCLUDE_DIR PROPERTY VALUE CUDA_INCLUDE_DIR-NOTFOUND)
  endif()
endif()

# Adds a library's headers if they are found, in ${name}_INCLUDE_DIR. The definition makes the next
# build compile again once they have been installed.
function(add_optional_headers name header cost)
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${CUDA_INCLUDE_DIR} ${ARGN})
  if(${name}_INCLUDE_DIR)
    target_include_directories(ingot_dependencies SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
    target_compile_definitions(ingot_dependencies INTERFACE INGOT_HAVE_${name})
  else()
    message(STATUS "${header} was not found (${name}_INCLUDE_DIR may name its folder): ${cost}")
  endif()
endfunction()

if(CUDA_INCLUDE_DIR)
  target_include_directories(ingot_dependencies SYSTEM INTERFACE ${CUDA_INCLUDE_DIR})
  target_compile_definitions(ingot_dependencies INTERFACE INGOT_HAVE_CUDA)
  add_optional_headers(CUDNN cudnn_graph.h "attention on a GPU will be slower")
  add_optional_headers(NCCL nccl.h "this build runs on one GPU only")
  add_optional_headers(CUPTI cupti.h "profiles on a GPU will be less exact"
                       ${CUDA_INCLUDE_DIR}/../extras/CUPTI/include)
elseif(NOT INGOT_FUZZ)
  message(STATUS "No headers of CUDA 12 or later were found (CUDA_HOME may name the toolkit): "
                 "this build is CPU-only")
endif()

file(GLOB mpi_folders /usr/lib/*/openmpi/include /usr/include/openmpi*)
add_optional_headers(MPI mpi.h "this build runs on one rank only" ENV MPI_HOME ${mpi_folders}
                     PATH_SUFFIXES include)

find_package(Threads REQUIRED)
target_link_libraries(ingot_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)
