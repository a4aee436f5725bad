include(cmake/eigen.cmake)
set(GRAMIAN_EIGEN_INCLUDE "${GRAMIAN_EIGEN_INCLUDE}" PARENT_SCOPE)

find_package(Threads REQUIRED)

# Each set of objects gets Eigen under a name of its own, so that the linker can never swap one of
# its templates for a copy that was compiled for another instruction set, here or in the caller.
function(gramian_configure target eigen_name)
  target_compile_features(${target} PUBLIC cxx_std_17)
  target_include_directories(${target} PRIVATE include src)
  target_include_directories(${target} SYSTEM PRIVATE ${GRAMIAN_EIGEN_INCLUDE})
  # With EIGEN_FAST_MATH, which is on by default, square roots on AVX-512 are approximate.
  target_compile_definitions(${target} PRIVATE
    Eigen=${eigen_name} EIGEN_FAST_MATH=0 EIGEN_MPL2_ONLY EIGEN_NO_DEBUG)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF UNITY_BUILD OFF)
  # Error-free transformations hold only if every operation is rounded as it is written.
  if(MSVC)
    target_compile_options(${target} PRIVATE /fp:precise /W3)
  else()
    target_compile_options(${target} PRIVATE -fno-fast-math -ffp-contract=off -fno-math-errno
                           -Wall -Wextra -Wno-ignored-attributes)
    # A parent project that names no build type would otherwise get unoptimised code.
    target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O3>)
  endif()
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/kernels/[^/]*$")
add_library(gramian STATIC ${sources})
add_library(gramian::gramian ALIAS gramian)
gramian_configure(gramian gramian_eigen)
target_include_directories(gramian INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(gramian PRIVATE Threads::Threads)

file(GLOB kernel_sources CONFIGURE_DEPENDS src/kernels/*.cpp)
function(gramian_add_kernel name)
  add_library(gramian_${name} OBJECT ${kernel_sources})
  gramian_configure(gramian_${name} gramian_eigen_${name})
  target_compile_definitions(gramian_${name} PRIVATE GRAMIAN_ISA=${name})
  target_compile_options(gramian_${name} PRIVATE ${ARGN})
  if(NOT MSVC)
    # Without inlining, or with link-time optimisation, their instructions could reach shared code.
    target_compile_options(gramian_${name} PRIVATE $<$<CONFIG:Debug,MinSizeRel>:-O2> -fno-lto)
  endif()
  target_sources(gramian PRIVATE $<TARGET_OBJECTS:gramian_${name}>)
endfunction()

gramian_add_kernel(baseline)
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !(defined(__x86_64__) || defined(_M_X64))
  #error
  #endif
  int main() {}" GRAMIAN_X86_64)
if(GRAMIAN_X86_64)
  target_compile_definitions(gramian PRIVATE GRAMIAN_X86_64)
  if(MSVC)
    gramian_add_kernel(avx2 /arch:AVX2)
    gramian_add_kernel(avx512 /arch:AVX512)
  else()
    gramian_add_kernel(avx2 -mavx2 -mfma)
    gramian_add_kernel(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
    # GCC 12 warns about the undefined operand inside its own intrinsics.
    target_compile_options(gramian_avx512 PRIVATE
      "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
  endif()
endif()

if(GRAMIAN_INSTALL)
  include(cmake/install.cmake)
endif()
