cmake_minimum_required(VERSION 3.24...4.1)
project(gramian VERSION 0.2.0 LANGUAGES CXX)

option(GRAMIAN_BUILD_PYTHON "Build the Python extension" OFF)
option(GRAMIAN_BUILD_TESTS "Build the C++ tests" OFF)
option(GRAMIAN_INSTALL "Install the C++ library and its CMake package" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

add_subdirectory(cpp)

if(GRAMIAN_BUILD_PYTHON)
  add_subdirectory(python/bindings)
endif()
if(GRAMIAN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
