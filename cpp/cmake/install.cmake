# The library, its headers and the package that find_package(gramian) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/gramian")

install(TARGETS gramian EXPORT gramian-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/gramian TYPE INCLUDE)
install(EXPORT gramian-targets NAMESPACE gramian:: DESTINATION "${package}")
write_basic_package_version_file(gramian-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/gramian-config.cmake "${CMAKE_CURRENT_BINARY_DIR}/gramian-config-version.cmake"
        DESTINATION "${package}")
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" "${PROJECT_SOURCE_DIR}/python/licenses/Eigen.txt"
        DESTINATION "${CMAKE_INSTALL_DATADIR}/licenses/gramian")
