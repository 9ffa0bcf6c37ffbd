# What cannpp::ascend and cannpp::cuda need from the machine that builds with them. The installed package runs
# this again, so none of it is exported.

# Gives `target` the CANN installation in ASCEND_HOME_PATH, a CMake or an environment variable. Without CANN, a
# program that uses the target fails to compile, and is told what is missing.
function(cannpp_set_up_ascend target)
  set(root "${ASCEND_HOME_PATH}")
  if(NOT root)
    set(root "$ENV{ASCEND_HOME_PATH}")
  endif()
  if(NOT root)
    set(root /usr/local/Ascend/cann)
  endif()

  set(missing "")
  set(problem "")
  foreach(header acl/acl_rt.h aclnn/acl_meta.h aclnnop/aclnn_add.h)
    if(NOT EXISTS "${root}/include/${header}")
      list(APPEND missing include/${header})
    endif()
  endforeach()

  set(runtime acl_rt)
  if(NOT EXISTS "${root}/lib64/libacl_rt.so" AND EXISTS "${root}/lib64/libascendcl.so")
    set(runtime ascendcl)
  endif()
  set(libraries "")
  foreach(library ${runtime} nnopbase opapi msprofiler)
    list(APPEND libraries "$<BUILD_INTERFACE:${root}/lib64/lib${library}.so>")
    if(NOT EXISTS "${root}/lib64/lib${library}.so")
      list(APPEND missing lib64/lib${library}.so)
    endif()
  endforeach()

  if(missing)
    list(JOIN missing ", " missing)
    set(problem "${root} lacks ${missing}. Install the toolkit and the operator package of CANN 8.5 or newer, \
source its set_env.sh or set ASCEND_HOME_PATH, and run CMake again")
    if(NOT IS_DIRECTORY "${root}")
      set(problem "there is no CANN in ${root}. Source its set_env.sh or set ASCEND_HOME_PATH, and run CMake again")
    endif()
    set(news "cannpp::ascend is unusable: ${problem}")
    target_compile_definitions(${target} INTERFACE "$<BUILD_INTERFACE:CANNPP_ASCEND_PROBLEM=\"${problem}\">")
  else()
    set(news "CANN found in ${root}")
    target_include_directories(${target} SYSTEM INTERFACE "$<BUILD_INTERFACE:${root}/include>")
    target_link_libraries(${target} INTERFACE ${libraries})
  endif()
  if(NOT cannpp_FIND_QUIETLY)
    message(STATUS "cannpp: ${news}")
  endif()
  set(CANNPP_ASCEND_PROBLEM "${problem}" PARENT_SCOPE)
endfunction()

# nvcc is needed only in a project that links `target`, and that project enables CUDA itself.
function(cannpp_set_up_cuda target)
  target_compile_features(${target} INTERFACE "$<BUILD_INTERFACE:cuda_std_20>")
endfunction()
