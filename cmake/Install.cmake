# The installed package, its CPack archive, and the component `vendor`, which is one folder of headers. Each takes
# along the headers of its dependencies, since those may live in the build folder.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include("${CMAKE_CURRENT_LIST_DIR}/ThirdParty.cmake")

set(package_folder "${CMAKE_INSTALL_DATADIR}/cmake/cannpp")
set(licence_folder "${CMAKE_INSTALL_DATADIR}/licenses/cannpp")
set(third_party_folder "${CMAKE_INSTALL_INCLUDEDIR}/cannpp-third-party")
set(vendor COMPONENT vendor EXCLUDE_FROM_ALL)

install(DIRECTORY include/cannpp DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/cannpp DESTINATION . ${vendor})

function(cannpp_install_licence name file)
  install(FILES "${file}" DESTINATION "${licence_folder}" RENAME ${name}.txt)
  install(FILES "${file}" DESTINATION licenses RENAME ${name}.txt ${vendor})
endfunction()
cannpp_install_licence(cannpp LICENSE)

# In the package each dependency has an include folder of its own, so that a consumer's copy can replace it.
function(cannpp_bundle name package root)
  foreach(header ${ARGN})
    cmake_path(GET header PARENT_PATH folder)
    file(REAL_PATH "${root}/${header}" file)
    cmake_path(GET header FILENAME leaf)
    install(FILES "${file}" DESTINATION "${third_party_folder}/${name}/${folder}" RENAME ${leaf})
    install(FILES "${file}" DESTINATION "${folder}" RENAME ${leaf} ${vendor})
  endforeach()
  cannpp_find_licence(${name} ${package} "${root}")
  if(CANNPP_${name}_LICENSE)
    cannpp_install_licence(${name} "${CANNPP_${name}_LICENSE}")
  else()
    set(warning "message(WARNING \"The licence of ${name} was not found; set CANNPP_${name}_LICENSE to its file\")")
    install(CODE "${warning}")
    install(CODE "${warning}" ${vendor})
  endif()
endfunction()

get_target_property(fmt_folders fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)
cannpp_folder_with(fmt_root fmt/format.h ${fmt_folders})
file(GLOB fmt_headers RELATIVE "${fmt_root}" "${fmt_root}/fmt/*.h")
cannpp_bundle(fmt fmt "${fmt_root}" ${fmt_headers})

cannpp_folder_with(hwy_root hwy/highway.h ${CANNPP_HIGHWAY_INCLUDE_DIRS})
cannpp_highway_headers(hwy_headers "${hwy_root}")
cannpp_bundle(hwy libhwy "${hwy_root}" ${hwy_headers})

if(CANNPP_DLPACK_INCLUDE_DIRS)
  cannpp_bundle(dlpack dlpack "${CANNPP_DLPACK_INCLUDE_DIRS}" dlpack/dlpack.h)
endif()

# A vendored fmt needs no flag, whichever of its headers comes first. All include base.h, or in fmt 10 core.h.
set(fmt_base base.h)
if(NOT EXISTS "${fmt_root}/fmt/base.h")
  set(fmt_base core.h)
endif()
install(CODE "
  set(path \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/fmt/${fmt_base}\")
  file(READ [==[${fmt_root}/fmt/${fmt_base}]==] text)
  file(WRITE \"\${path}\" \"// cannpp has added this definition, so that there is nothing to link.
#ifndef FMT_HEADER_ONLY\n#define FMT_HEADER_ONLY 1\n#endif\n\n\${text}\")" ${vendor})

install(TARGETS cannpp cannpp_ascend cannpp_cuda EXPORT cannpp INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT cannpp NAMESPACE cannpp:: DESTINATION "${package_folder}" FILE cannpp-targets.cmake)
configure_package_config_file(cmake/cannpp-config.cmake.in package/cannpp-config.cmake
                              INSTALL_DESTINATION "${package_folder}" PATH_VARS third_party_folder)
write_basic_package_version_file(package/cannpp-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES cmake/Backends.cmake "${PROJECT_BINARY_DIR}/package/cannpp-config.cmake"
              "${PROJECT_BINARY_DIR}/package/cannpp-config-version.cmake" DESTINATION "${package_folder}")

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)  # Packing compiles nothing.
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME cannpp-${PROJECT_VERSION})
  set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "^${PROJECT_BINARY_DIR}/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
