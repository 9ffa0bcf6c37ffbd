# Times the compiler on the one-operator program, beside a file that only formats one value.
#
#   cmake -DCOMPILER=g++ "-DINCLUDES=folder;folder" -P compile_time.cmake

list(TRANSFORM INCLUDES PREPEND -I)

# Lowers `best` to the milliseconds that `source` takes.
function(time_compiler best source)
  string(TIMESTAMP start "%s%f")
  execute_process(COMMAND "${COMPILER}" -std=c++20 -O2 -DFMT_HEADER_ONLY ${INCLUDES}
                          -c "${CMAKE_CURRENT_LIST_DIR}/${source}" -o compile_time.o
                  COMMAND_ERROR_IS_FATAL ANY)
  string(TIMESTAMP end "%s%f")
  math(EXPR taken "(${end} - ${start}) / 1000")
  if(NOT DEFINED ${best} OR taken LESS ${best})
    set(${best} ${taken} PARENT_SCOPE)
  endif()
endfunction()

foreach(round 1 2)
  time_compiler(ours ../examples/two_phases.cpp)
  time_compiler(theirs one_value.cpp)
endforeach()
file(REMOVE compile_time.o)

math(EXPR tenths "(10 * ${ours} + ${theirs} / 2) / ${theirs}")
string(REGEX REPLACE "(.)$" ".\\1" ratio ${tenths})
execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "
| Compiling at `-O2` | one operator, ms | one value with fmt, ms | ratio |
|---|--:|--:|--:|
| `two_phases.cpp` | ${ours} | ${theirs} | ${ratio} |")
