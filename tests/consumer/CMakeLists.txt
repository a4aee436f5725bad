# A project that uses gramian as docs/cpp.md says. test_cmake.py writes that page's blocks to the
# folder EXAMPLES, and names the one that brings gramian in as WAY.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

set(flags_before "${CMAKE_CXX_FLAGS};${CMAKE_BUILD_TYPE};${CMAKE_CXX_STANDARD}")
include("${EXAMPLES}/${WAY}.cmake")
if(NOT flags_before STREQUAL "${CMAKE_CXX_FLAGS};${CMAKE_BUILD_TYPE};${CMAKE_CXX_STANDARD}")
  message(FATAL_ERROR "gramian changed its parent's settings")
endif()

# However gramian came by its Eigen, the parent can still have its own.
find_package(Eigen3 REQUIRED CONFIG PATHS "${OWN_EIGEN}")

file(GLOB examples "${EXAMPLES}/*.cpp")
foreach(source IN LISTS examples ITEMS own_eigen.cpp)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE gramian::gramian Eigen3::Eigen)
endforeach()

# Unoptimised, this file leaves a copy of every Eigen template that it uses for the linker to pick.
target_sources(own_eigen PRIVATE wide_eigen.cpp)
set_source_files_properties(wide_eigen.cpp PROPERTIES COMPILE_OPTIONS "-O0;${WIDE_FLAGS}")
