# Installs libsn, its header, its CMake package and its pkg-config file. None names the prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS sn EXPORT sn INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES runtime/include/sn.h TYPE INCLUDE)

install(EXPORT sn NAMESPACE sn:: FILE snConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/sn)
write_basic_package_version_file(snConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/snConfigVersion.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/sn)

file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT sn.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@to_headers@

Name: sn
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Libs: -L${libdir} -lsn
Cflags: -I${includedir}
]])
install(FILES ${PROJECT_BINARY_DIR}/sn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
