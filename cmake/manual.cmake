# The man page and the shells' completions, which a program fills in from ingot's own tables.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "CMAKE_CROSSCOMPILING_EMULATOR is not set: this build has no man page and no "
                 "completions")
  return()
endif()

file(GLOB manual_sources CONFIGURE_DEPENDS packaging/manual/*.c)
add_executable(write_manual ${manual_sources})
target_link_libraries(write_manual PRIVATE ingot_commands)
add_custom_target(manual ALL DEPENDS ingot.1 ingot.bash ingot.zsh ingot.fish)

function(add_manual_file name folder installed_name)
  set(template ${PROJECT_SOURCE_DIR}/packaging/manual/${name}.in)
  add_custom_command(OUTPUT ${name} COMMAND write_manual ${template} ${name}
                     DEPENDS write_manual ${template} VERBATIM)
  install(FILES ${PROJECT_BINARY_DIR}/${name} DESTINATION ${folder} RENAME ${installed_name})
endfunction()

add_manual_file(ingot.1 ${CMAKE_INSTALL_MANDIR}/man1 ingot.1)
add_manual_file(ingot.bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions ingot)
add_manual_file(ingot.zsh ${CMAKE_INSTALL_DATADIR}/zsh/site-functions _ingot)
add_manual_file(ingot.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d ingot.fish)
