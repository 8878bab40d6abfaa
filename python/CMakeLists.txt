# The Python package. Outside pip it is laid out in the build folder's python/, for PYTHONPATH.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND OR SN_SANITIZE)
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs the headers of Python 3.11 or later")
  endif()
  return()
endif()

# The exporter checks the graph files that it writes, so this has their reader too.
file(GLOB expander CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/manifests/expand/*.c)
add_library(sn_python MODULE native.c dlpack.c graph_run.c ${expander})
target_compile_definitions(sn_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(sn_python PRIVATE sn_runtime Python::Module)
target_link_options(sn_python PRIVATE -Wl,--gc-sections,--exclude-libs,ALL)
set(package ${PROJECT_BINARY_DIR}/python/sn_build)
set_target_properties(sn_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS sn_python DESTINATION sn_build)
else()
  file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sn_build sn_build/*.py)
  foreach(module IN LISTS modules)
    configure_file(sn_build/${module} ${package}/${module} COPYONLY)
  endforeach()
endif()
