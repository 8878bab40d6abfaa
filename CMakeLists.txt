cmake_minimum_required(VERSION 3.22)
project(sn-build VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Make for GPU models, and the library that runs them")

option(SN_WERROR "Treat warnings as errors" OFF)
option(SN_SANITIZE "Build with ASan and UBSan" OFF)
option(SN_FUZZ "Instrument for libFuzzer, which takes clang and SN_SANITIZE" OFF)
option(SN_TOOL "Build the tool and the Python package, and not only libsn" ${PROJECT_IS_TOP_LEVEL})
option(SN_TESTS "Build the tests and benchmarks, with the tool" ON)
set(SN_CUDA_HOME /usr/local/cuda CACHE PATH "Where the tool looks for NVRTC after the loader's path")

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_definitions(_GNU_SOURCE SN_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
  -Wno-missing-field-initializers -ffunction-sections)
if(SN_WERROR)
  add_compile_options(-Werror)
endif()
if(SN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(SN_ARENA_BLOCK=0)
endif()
if(SN_FUZZ)
  # clang counts NULL + 0, the end of an empty array, as an overflow.
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow)
endif()
include_directories(${PROJECT_SOURCE_DIR} runtime/include)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(RUNTIME_LIBS REQUIRED IMPORTED_TARGET libcjson libxxhash)

# Writes the table SYMBOL of FILES into the build folder, as SYMBOL.c.
function(sn_embed symbol)
  cmake_parse_arguments(ARG "" "" "FILES;DIGESTED" ${ARGN})
  add_custom_command(OUTPUT ${symbol}.c VERBATIM
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DOUTPUT=${symbol}.c "-DFILES=${ARG_FILES}"
      "-DDIGESTED=${ARG_DIGESTED}" -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${ARG_FILES} ${ARG_DIGESTED} cmake/embed.cmake)
endfunction()

# The runtime: sn_runtime has its internals too, for the tool and the tests; libsn has only sn.h.
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS runtime/*.c)
add_library(sn_runtime STATIC ${runtime_sources})
target_link_libraries(sn_runtime PUBLIC PkgConfig::RUNTIME_LIBS Threads::Threads ${CMAKE_DL_LIBS} m)
add_library(sn SHARED $<TARGET_OBJECTS:sn_runtime>)
target_link_libraries(sn PRIVATE PkgConfig::RUNTIME_LIBS Threads::Threads ${CMAKE_DL_LIBS} m)
target_include_directories(sn INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
target_link_options(sn PRIVATE -Wl,--gc-sections)
set_target_properties(sn PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
add_library(sn::sn ALIAS sn)

# pip builds only the runtime and its Python package, and another project only libsn.
if(SN_TOOL)
  add_subdirectory(python)
endif()
if(NOT SKBUILD)
  include(cmake/install_library.cmake)
endif()
if(SKBUILD OR NOT SN_TOOL)
  return()
endif()

pkg_check_modules(TOOL_LIBS REQUIRED IMPORTED_TARGET sqlite3 libcrypto)
# These are loaded on first use, so the build needs only their headers.
pkg_check_modules(LAZY_LIBS REQUIRED libcurl libarchive)
include_directories(SYSTEM ${LAZY_LIBS_INCLUDE_DIRS})

# The tool. All that turns a graph file into a plan goes into the kernels' digest, and so into recipe keys.
file(GLOB graphs CONFIGURE_DEPENDS manifests/graphs/*.json)
file(GLOB kernels CONFIGURE_DEPENDS builders/kernels/*.cuh runtime/weights/decode.h)
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS
  builders/compiler/*.[ch] manifests/expand/*.[ch] runtime/graph/*.[ch])
sn_embed(sn_bundled_graphs FILES ${graphs})
sn_embed(sn_bundled_kernels FILES ${kernels} DIGESTED ${compiler_sources})
file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS manifests/*.c cache/*.c builders/*.c)
add_library(sn_tool STATIC ${tool_sources} sn_bundled_graphs.c sn_bundled_kernels.c)
target_link_libraries(sn_tool PUBLIC sn_runtime PkgConfig::TOOL_LIBS)

set_source_files_properties(builders/nvrtc.c PROPERTIES
  COMPILE_DEFINITIONS SN_CUDA_HOME="${SN_CUDA_HOME}")

# Each cli/verbs/NAME.c defines sn_verb_NAME, and gets a row in the table of verbs.
file(GLOB verbs CONFIGURE_DEPENDS cli/verbs/*.c)
list(TRANSFORM verbs REPLACE ".*/(.*)\\.c" "sn_verb_\\1")
set(verb_declarations "")
set(verb_rows "")
foreach(verb IN LISTS verbs)
  string(APPEND verb_declarations "extern const sn_verb ${verb};\n")
  string(APPEND verb_rows "&${verb}, ")
endforeach()
file(CONFIGURE OUTPUT sn_verbs.c CONTENT
  "#include \"cli/cli.h\"\n${verb_declarations}const sn_verb *const sn_verbs[] = {${verb_rows}0};\n")
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(sn-build ${cli_sources} ${PROJECT_BINARY_DIR}/sn_verbs.c)
target_link_libraries(sn-build PRIVATE sn_tool)
include(cmake/install_tool.cmake)

if(SN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_executable(example_encode examples/encode.c)
  target_link_libraries(example_encode PRIVATE sn)
  pkg_check_modules(PNG IMPORTED_TARGET libpng)
  if(PNG_FOUND)
    add_executable(example_sdxl examples/sdxl/sdxl.c)
    target_link_libraries(example_sdxl PRIVATE sn PkgConfig::PNG m)
  endif()
endif()
