# Each FOLDER/test_NAME.c is one cmocka program, test_FOLDER_NAME. support/*.c is linked into all.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(sn_test_support STATIC ${support})
target_link_libraries(sn_test_support PUBLIC sn_tool PkgConfig::CMOCKA)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c)
foreach(source IN LISTS tests)
  string(REGEX REPLACE "(.*)/test_(.*)\\.c" "test_\\1_\\2" name ${source})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE sn_test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

# A stand-in for the driver, which a test takes by putting its folder on LD_LIBRARY_PATH.
add_library(sn_standin SHARED standin/driver.c)
set_target_properties(sn_standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY standin)
target_link_libraries(sn_standin PRIVATE ${CMAKE_DL_LIBS})
add_library(sn_disk MODULE standin/disk.c)
add_library(sn_emulator MODULE emulator/nvrtc.c)
target_compile_definitions(sn_emulator PRIVATE SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/emulator/compile.py")
target_link_libraries(sn_emulator PRIVATE sn_tool)

# Programs that pytest runs.
add_executable(api_user programs/api_user.c)
target_link_libraries(api_user PRIVATE sn_test_support)
target_include_directories(test_runtime_abi SYSTEM PRIVATE ${SN_CUDA_HOME}/include)

add_executable(starved programs/starved.c ${PROJECT_SOURCE_DIR}/runtime/base/arena.c)
target_compile_definitions(starved PRIVATE SN_ARENA_BLOCK=0)
target_compile_options(starved PRIVATE -fno-builtin) # or some reallocs become mallocs
target_link_libraries(starved PRIVATE sn_runtime -Wl,--wrap=realloc,--wrap=posix_memalign,--wrap=free)

add_library(sn_parsers STATIC fuzz/parsers.c fuzz/fuzzer.c)
target_link_libraries(sn_parsers PUBLIC sn_tool)
add_executable(parse fuzz/parse.c)
target_link_libraries(parse PRIVATE sn_parsers)
if(SN_FUZZ)
  add_executable(fuzzer fuzz/fuzzer.c)
  target_link_libraries(fuzzer PRIVATE sn_parsers -fsanitize=fuzzer)
endif()
