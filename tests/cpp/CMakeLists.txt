find_package(Threads REQUIRED)

set(GRAMIAN_DOCTEST_URL "https://github.com/doctest/doctest/archive/refs/tags/v2.4.12.tar.gz"
    CACHE STRING "The archive to take doctest from where none is installed")

add_library(gramian_test_main OBJECT main.cpp)
target_include_directories(gramian_test_main PUBLIC . ${PROJECT_SOURCE_DIR}/cpp/src)
target_compile_definitions(gramian_test_main PUBLIC
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_CONFIG_VOID_CAST_EXPRESSIONS)
target_link_libraries(gramian_test_main PUBLIC gramian::gramian Threads::Threads)

find_package(doctest 2.4.9 CONFIG QUIET)
if(doctest_FOUND)
  get_target_property(doctest_include doctest::doctest INTERFACE_INCLUDE_DIRECTORIES)
else()
  include(FetchContent)
  FetchContent_Declare(gramian_doctest URL "${GRAMIAN_DOCTEST_URL}" SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(gramian_doctest)
  set(doctest_include "${gramian_doctest_SOURCE_DIR}")
endif()
# Copied, since a cross-compiler must not see the host's headers that lie beside it.
configure_file("${doctest_include}/doctest/doctest.h" include/doctest/doctest.h COPYONLY)
target_include_directories(gramian_test_main SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/include)

add_custom_target(gramian_tests)
file(GLOB_RECURSE tests CONFIGURE_DEPENDS test_*.cpp)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gramian_test_main)
  target_include_directories(${name} SYSTEM PRIVATE ${GRAMIAN_EIGEN_INCLUDE})
  add_dependencies(gramian_tests ${name})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Sanitizers add initialisers of their own.
if(GRAMIAN_X86_64 AND NOT MSVC AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  foreach(isa avx2 avx512)
    add_test(NAME isolation_${isa} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa}
      "-DOBJECTS=$<TARGET_OBJECTS:gramian_${isa}>" -P ${CMAKE_CURRENT_SOURCE_DIR}/isolation.cmake)
  endforeach()
endif()
