# For a library that is used as headers only, so that a program that links Weft does not need it.
function(weft_use_headers target header debian_package)
  string(MAKE_C_IDENTIFIER "WEFT_${header}_DIR" variable)
  string(TOUPPER ${variable} variable)
  find_path(${variable} ${header})
  if(NOT ${variable})
    message(FATAL_ERROR "${header} was not found. On Debian or Ubuntu, install ${debian_package}.")
  endif()
  target_include_directories(${target} SYSTEM PRIVATE ${${variable}})
endfunction()

# For the project's own programs that reach below the public interface.
function(weft_use_internals target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  weft_use_headers(${target} fmt/core.h libfmt-dev)
endfunction()
