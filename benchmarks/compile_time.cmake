# Times the compiler on the one-operator program, beside a file that only formats one value.
#
#   cmake -DCOMPILER=g++ "-DINCLUDES=folder;folder" -P compile_time.cmake

list(TRANSFORM INCLUDES PREPEND -I)

function(compile)
  execute_process(COMMAND "${COMPILER}" -std=c++20 -O2 -DFMT_HEADER_ONLY ${INCLUDES} ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Lowers `best` to the milliseconds that `source` takes, with any further options.
function(time_compiler best source)
  string(TIMESTAMP start "%s%f")
  compile(${ARGN} -c "${CMAKE_CURRENT_LIST_DIR}/${source}" -o compile_time/timed.o)
  string(TIMESTAMP end "%s%f")
  math(EXPR taken "(${end} - ${start}) / 1000")
  if(NOT DEFINED ${best} OR taken LESS ${best})
    set(${best} ${taken} PARENT_SCOPE)
  endif()
endfunction()

function(print_row what milliseconds)
  math(EXPR tenths "(10 * ${milliseconds} + ${one_value} / 2) / ${one_value}")
  string(REGEX REPLACE "(.)$" ".\\1" ratio ${tenths})
  execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "| ${what} | ${milliseconds} | ${ratio} |")
endfunction()

file(WRITE compile_time/precompiled.hpp "#include <cannpp/cpu.hpp>\n")
compile(-x c++-header compile_time/precompiled.hpp -o compile_time/precompiled.hpp.gch)
foreach(round 1 2)
  time_compiler(one_value one_value.cpp)
  time_compiler(highway highway_headers.cpp)
  time_compiler(one_operator ../examples/two_phases.cpp)
  time_compiler(precompiled ../examples/two_phases.cpp -include compile_time/precompiled.hpp -Werror=invalid-pch)
endforeach()
file(REMOVE_RECURSE compile_time)

execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "\n| Compiling at `-O2` | ms | ratio |\n|---|--:|--:|")
print_row("One value with fmt" ${one_value})
print_row("The same behind Highway's headers" ${highway})
print_row("`two_phases.cpp`" ${one_operator})
print_row("The same with `cpu.hpp` precompiled" ${precompiled})
