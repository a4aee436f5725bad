# Sets GRAMIAN_EIGEN_INCLUDE: from a parent project's Eigen, an installed one, or else a download.
set(GRAMIAN_EIGEN_URL "https://gitlab.com/libeigen/eigen/-/archive/3.4.1/eigen-3.4.1.tar.gz"
    CACHE STRING "The archive to take Eigen from where none is installed")

if(NOT TARGET Eigen3::Eigen)
  # The suffix is where pip puts cmeel-eigen, under site-packages. Asking for a version would refuse
  # either 3.4 or 5, since each accepts only its own major version.
  find_package(Eigen3 CONFIG QUIET PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
endif()

if(TARGET Eigen3::Eigen AND NOT (Eigen3_VERSION AND Eigen3_VERSION VERSION_LESS 3.4))
  get_target_property(GRAMIAN_EIGEN_INCLUDE Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
else()
  # Under the name Eigen3, this declaration would win over a parent's own. SOURCE_SUBDIR names no
  # folder, so that Eigen's project is not configured.
  include(FetchContent)
  FetchContent_Declare(gramian_eigen URL "${GRAMIAN_EIGEN_URL}" SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(gramian_eigen)
  set(GRAMIAN_EIGEN_INCLUDE "${gramian_eigen_SOURCE_DIR}")
endif()
