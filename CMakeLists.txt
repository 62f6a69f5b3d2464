cmake_minimum_required(VERSION 3.18)
project(ingot VERSION 0.1.0 LANGUAGES C)

option(INGOT_TESTS "Build the unit tests and benchmarks" ON)
option(INGOT_STRICT "Treat warnings as errors" OFF)
option(INGOT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(INGOT_FUZZ "Build the libFuzzer programs in place of the tests; needs clang" OFF)
option(INGOT_PACKAGE "Build for handing on to others, as `make package` does" OFF)
set(INGOT_DEBUG_INFO -g CACHE STRING "The flag for debug information: -g1 and -g0 compile sooner")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE INGOT_VERSION="${PROJECT_VERSION}")
add_compile_options(${INGOT_DEBUG_INFO} -Wall -Wextra -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -Wno-missing-field-initializers -ffp-contract=off)
if(INGOT_STRICT)
  add_compile_options(-Werror)
endif()
if(INGOT_FUZZ)
  add_compile_options(-O1 -fsanitize=fuzzer-no-link)
elseif(INGOT_SANITIZE)
  add_compile_options(-Og)
else()
  add_compile_options(-O2 -ftree-vectorize)
endif()
if(INGOT_SANITIZE OR INGOT_FUZZ)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(api|cli)/")

# Sources for run time: b.* in src/a/kernels, src/a/scripts or src/a/templates is `embedded_a_b`.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/*.c src/*.h src/*.cu src/*.cuh src/*.py
     src/*.jinja)
list(FILTER kernel_sources INCLUDE REGEX "/(kernels|scripts|templates)/[^/]*$")
list(FILTER library_sources EXCLUDE REGEX "/kernels/[^/]*$")
foreach(source IN LISTS kernel_sources)
  string(REGEX REPLACE ".*/([^/]*)/[^/]*/([^/.]*)[.][^/]*$" "embedded_\\1_\\2" symbol "${source}")
  add_custom_command(
    OUTPUT ${symbol}.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${source} -DOUTPUT=${symbol}.c -DSYMBOL=${symbol}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${source} cmake/embed.cmake)
  list(APPEND library_sources ${symbol}.c)
endforeach()

include(cmake/dependencies.cmake)
if(NOT CUDA_INCLUDE_DIR)
  # The emitter in its subfolder only writes text.
  list(FILTER library_sources EXCLUDE REGEX "/src/device/cuda/[^/]*$")
endif()
if(INGOT_FUZZ)
  # No target's input reaches these, and they are slow to instrument.
  file(GLOB_RECURSE numeric_sources src/compiler/*.c src/device/*.c src/graph/*.c src/runtime/*.c)
  list(FILTER numeric_sources EXCLUDE REGEX "/custom/")
  set_source_files_properties(${numeric_sources} PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O0")
endif()

add_library(ingot_core STATIC ${library_sources})
target_include_directories(ingot_core PUBLIC src)
target_link_libraries(ingot_core PUBLIC ingot_dependencies)
# It also goes into libingot, which exports none of it.
set_target_properties(ingot_core PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(ingot_core PRIVATE -fno-semantic-interposition)

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
list(FILTER command_sources EXCLUDE REGEX "/main[.]c$")
add_library(ingot_commands STATIC ${command_sources})
target_link_libraries(ingot_commands PUBLIC ingot_core)
add_executable(ingot src/cli/main.c)
target_link_libraries(ingot PRIVATE ingot_commands)

if(NOT INGOT_FUZZ)
  include(cmake/library.cmake)
endif()
if(SKBUILD)
  install(TARGETS libingot LIBRARY DESTINATION ingot COMPONENT python NAMELINK_SKIP)
elseif(NOT INGOT_FUZZ)
  include(cmake/install.cmake)
endif()

if(INGOT_TESTS OR INGOT_FUZZ)
  add_subdirectory(tests)
endif()
