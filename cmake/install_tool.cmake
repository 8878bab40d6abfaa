# Installs the tool with its manual, schemas and completions, and says how CPack packs it all.
install(TARGETS sn-build)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN sn-out EXCLUDE PATTERN __pycache__ EXCLUDE)
install(DIRECTORY schemas DESTINATION ${CMAKE_INSTALL_DATADIR}/sn-build)

# Installs what the tool prints for the remaining arguments, as PATH under share/.
function(sn_install_printed path)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(TARGET sn-build POST_BUILD BYPRODUCTS share/${path}
    COMMAND sn-build ${ARGN} > share/${path})
  install(FILES ${PROJECT_BINARY_DIR}/share/${path} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
endfunction()
sn_install_printed(man/man1/sn-build.1 man)
sn_install_printed(bash-completion/completions/sn-build completion bash)
sn_install_printed(zsh/vendor-completions/_sn-build completion zsh)
sn_install_printed(fish/vendor_completions.d/sn-build.fish completion fish)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_FILE_NAME sn-build-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The sn-build authors" CACHE STRING "The .deb's maintainer")
set(CPACK_PACKAGE_DESCRIPTION "For each artifact of a manifest, sn-build keeps what is current,
fetches what is published and compiles the rest. libsn runs the results.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also has dpkg run ldconfig
# These are loaded on first use, so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4, libarchive13")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libopenblas0")
include(CPack)
