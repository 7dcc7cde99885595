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

include_directories(.)
add_library(safegap_native MODULE cpu/handler.cc cpu/pool.cc gpu/handler.cc)
target_link_libraries(safegap_native PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(safegap_native SYSTEM PRIVATE "${JAXLIB_DIR}/include")
set_target_properties(safegap_native PROPERTIES PREFIX "" OUTPUT_NAME "kernel" SUFFIX ".bin")

# The solvers are compiled once for each instruction set, and the handler chooses at run time. The
# careful tier gains nothing from wider vectors, so `careful` may name a narrower set's.
function(add_instruction_set name vector_bytes careful)
  add_library(${name} OBJECT cpu/game.cc cpu/riccati.cc cpu/norm.cc cpu/derivatives.cc
                             cpu/feedback.cc cpu/steepest.cc)
  if(name STREQUAL careful)
    target_sources(${name} PRIVATE cpu/careful.cc)
  endif()
  target_compile_definitions(${name} PRIVATE SAFEGAP_ISA=${name} SAFEGAP_BYTES=${vector_bytes}
                                             SAFEGAP_CAREFUL=${careful})
  # Double-double sums, and results that do not depend on the width, need products left unfused.
  target_compile_options(${name} PRIVATE -O2 -Wall -Wextra -Wno-missing-field-initializers
                         -fno-math-errno -ffp-contract=off ${ARGN})
  target_sources(safegap_native PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

add_instruction_set(baseline 16 baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 32 avx2 -mavx2 -mfma)
  add_instruction_set(avx512 64 avx2 -mavx512f -mavx512dq -mavx512vl -mfma)
  target_compile_definitions(safegap_native PRIVATE SAFEGAP_X86)
endif()

install(TARGETS safegap_native LIBRARY DESTINATION safegap/_control)
# A GPU's kernels are compiled from these on first use.
install(DIRECTORY . DESTINATION safegap/_control/source FILES_MATCHING PATTERN "*.h" PATTERN "*.cu" PATTERN cpu EXCLUDE)
