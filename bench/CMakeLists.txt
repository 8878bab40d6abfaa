# Each NAME.c here is one program, bench_NAME, that the Python benchmarks run.
file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
foreach(source IN LISTS programs)
  string(REGEX REPLACE "(.*)\\.c" "bench_\\1" name ${source})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE sn_runtime)
endforeach()
