# `unit_tests` holds every test_*.c and fuzz/fuzz_*.c. Each file in tools/ is a program that the
# Python tests drive. With INGOT_FUZZ, each fuzz/fuzz_*.c is a program, and the rest is left out.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
# CUDA source for the tests: support/a.cu becomes `embedded_support_a`.
file(GLOB support_kernels CONFIGURE_DEPENDS support/*.cu)
foreach(source IN LISTS support_kernels)
  get_filename_component(name ${source} NAME_WE)
  add_custom_command(
    OUTPUT embedded_support_${name}.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${source} -DOUTPUT=embedded_support_${name}.c
            -DSYMBOL=embedded_support_${name} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${source} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  list(APPEND support_sources embedded_support_${name}.c)
endforeach()
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC ingot_core)
set_source_files_properties(support/simulated_gpu.c PROPERTIES COMPILE_OPTIONS -fPIC
  COMPILE_DEFINITIONS SIMULATOR_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/simulator")

file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/fuzz_*.c)
add_library(libfuzzer_entry OBJECT fuzz/libfuzzer_entry.c)
target_compile_definitions(libfuzzer_entry PUBLIC INGOT_FUZZ)
target_link_libraries(libfuzzer_entry PUBLIC test_support)
if(INGOT_FUZZ)
  target_compile_options(test_support PRIVATE -fno-sanitize=all)
  add_custom_target(fuzzers)
  foreach(source IN LISTS fuzz_sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE libfuzzer_entry)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name})
  endforeach()
  return()
endif()

find_library(LIBRARY_criterion criterion REQUIRED)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS test_*.c)
add_executable(unit_tests ${test_sources} ${fuzz_sources})
target_compile_definitions(unit_tests PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_link_libraries(unit_tests PRIVATE ingot_api test_support ${LIBRARY_criterion})

# libingot, in which the CPU runs the CUDA source of custom kernels.
add_library(ingot_simulated SHARED simulator/library.c)
target_link_libraries(ingot_simulated PRIVATE ingot_api test_support)
target_link_options(ingot_simulated PRIVATE "LINKER:--wrap=device_open"
                    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/api/ingot.map")

file(GLOB tool_sources CONFIGURE_DEPENDS tools/*.c)
foreach(source IN LISTS tool_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
endforeach()
