find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3.0 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# NO_EXTRAS leaves out link-time optimisation, which could mix the kernels' instruction sets.
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE gramian::gramian)
target_compile_definitions(_core PRIVATE GRAMIAN_VERSION="${PROJECT_VERSION}")
if(NOT MSVC)
  # No arithmetic happens here, and -O2 compiles sooner than -O3.
  target_compile_options(_core PRIVATE -Wall -Wextra $<$<CONFIG:Release>:-O2>)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Export the module's entry point alone.
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
endif()

install(TARGETS _core LIBRARY DESTINATION gramian COMPONENT python)
