cmake_minimum_required(VERSION 3.18)
project(safegap_native LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "The kernel uses the vector extensions of GCC and Clang")
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
  OUTPUT_VARIABLE JAXLIB_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)

add_library(safegap_native MODULE handler.cc)
target_include_directories(safegap_native SYSTEM PRIVATE "${JAXLIB_DIR}/include")
set_target_properties(safegap_native PROPERTIES PREFIX "" OUTPUT_NAME "kernel" SUFFIX ".bin")

# kernels.cc is compiled once for each instruction set, and handler.cc chooses at run time.
function(add_instruction_set name vector_bytes)
  add_library(${name} OBJECT kernels.cc)
  target_compile_definitions(${name} PRIVATE SAFEGAP_ISA=${name} SAFEGAP_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE -O2 -Wall -Wextra -fno-math-errno -ffp-contract=fast ${ARGN})
  target_sources(safegap_native PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

add_instruction_set(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 32 -mavx2 -mfma)
  add_instruction_set(avx512 64 -mavx512f -mavx512dq -mfma)
  target_compile_definitions(safegap_native PRIVATE SAFEGAP_X86)
endif()

install(TARGETS safegap_native LIBRARY DESTINATION safegap/_control)
