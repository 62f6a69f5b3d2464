# What `cmake --install` takes of the build. Nothing in it names the prefix, so it can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(cmake/manual.cmake)

install(TARGETS ingot)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY recipes examples DESTINATION ${CMAKE_INSTALL_DATADIR}/ingot
        PATTERN __pycache__ EXCLUDE)

file(RELATIVE_PATH manual_to_data /${CMAKE_INSTALL_DOCDIR}/docs /${CMAKE_INSTALL_DATADIR}/ingot)
file(RELATIVE_PATH manual_to_headers /${CMAKE_INSTALL_DOCDIR}/docs /${CMAKE_INSTALL_INCLUDEDIR})
configure_file(cmake/relink.cmake.in relink.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/relink.cmake)

# The scripts that the recipes' comments name, which make their data.
set(recipe_scripts scripts/train.sbatch)
file(GLOB recipes CONFIGURE_DEPENDS recipes/*.yaml)
foreach(recipe IN LISTS recipes)
  file(READ ${recipe} text)
  string(REGEX MATCHALL "scripts/[a-z_-]+[.][a-z]+" named "${text}")
  list(APPEND recipe_scripts ${named})
endforeach()
list(REMOVE_DUPLICATES recipe_scripts)
install(PROGRAMS ${recipe_scripts} DESTINATION ${CMAKE_INSTALL_DATADIR}/ingot/scripts)

if(INGOT_PACKAGE)
  get_target_property(linked ingot_dependencies INTERFACE_LINK_LIBRARIES)
  string(REGEX MATCHALL "/[^;,]*/lib[^/;,]*[.]a" static_libraries "${linked}")
  list(JOIN static_libraries " " static_libraries)
  configure_file(cmake/package.env.in package.env @ONLY)
endif()

if(NOT TARGET libingot)
  return()
endif()

install(TARGETS libingot EXPORT ingot-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES src/api/ingot.h TYPE INCLUDE)

file(RELATIVE_PATH pkgconfig_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
string(REGEX REPLACE "/$" "" pkgconfig_to_prefix "${pkgconfig_to_prefix}")
configure_file(cmake/ingot.pc.in ingot.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ingot.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ingot)
write_basic_package_version_file(ingot-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT ingot-targets NAMESPACE ingot:: DESTINATION ${cmake_folder})
install(FILES cmake/ingot-config.cmake ${PROJECT_BINARY_DIR}/ingot-config-version.cmake
        DESTINATION ${cmake_folder})
