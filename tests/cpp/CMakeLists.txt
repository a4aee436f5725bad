find_package(Threads REQUIRED)

add_library(gramian_check OBJECT check.cpp)
target_link_libraries(gramian_check PUBLIC gramian::gramian Threads::Threads)

add_custom_target(gramian_tests)
file(GLOB tests CONFIGURE_DEPENDS test_*.cpp)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gramian_check)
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
