# For FetchContent and add_subdirectory: builds the library with Cargo, and defines the same targets
# as the installed package. All other targets, including install, are in the Makefile.
cmake_minimum_required(VERSION 3.16...4.0)
project(bobbin LANGUAGES C)

set(BOBBIN_RUST_TARGET "" CACHE STRING "The Rust target triple; required to cross-compile")
# Rust's default on Windows need not match the C compiler.
if(WIN32 AND NOT BOBBIN_RUST_TARGET)
  if(MINGW)
    set(BOBBIN_RUST_TARGET x86_64-pc-windows-gnu)
  else()
    set(BOBBIN_RUST_TARGET x86_64-pc-windows-msvc)
  endif()
endif()
if(CMAKE_CROSSCOMPILING AND NOT BOBBIN_RUST_TARGET)
  message(FATAL_ERROR "set BOBBIN_RUST_TARGET to the Rust target triple to cross-compile bobbin")
endif()

find_program(BOBBIN_CARGO cargo DOC "Path of the cargo executable")
if(NOT BOBBIN_CARGO)
  message(FATAL_ERROR "bobbin is built with Rust: put cargo on PATH, or set BOBBIN_CARGO")
endif()
set(BOBBIN_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Cargo's target directory")

set(environment "")
set(release_directory "${BOBBIN_CARGO_TARGET_DIR}/release")
set(target_option "")
set(linker_variable "")
if(BOBBIN_RUST_TARGET)
  string(MAKE_C_IDENTIFIER "${BOBBIN_RUST_TARGET}" target_key)
  string(TOUPPER "${target_key}" target_key)
  # For MSVC, rustc finds link.exe and its libraries itself.
  if(MINGW OR NOT WIN32)
    set(linker_variable "CARGO_TARGET_${target_key}_LINKER=${CMAKE_C_COMPILER}")
  endif()
  set(environment "LD=${CMAKE_LINKER}" "OBJCOPY=${CMAKE_OBJCOPY}" "AR=${CMAKE_AR}")
  set(release_directory "${BOBBIN_CARGO_TARGET_DIR}/${BOBBIN_RUST_TARGET}/release")
  set(target_option --target "${BOBBIN_RUST_TARGET}")
endif()

# `archives` are the static library and any import library, which keep Cargo's names.
set(archives libbobbin.a)
set(archive_command "${CMAKE_COMMAND}" -E copy)
if(WIN32)
  set(cargo_library bobbin.dll)
  set(shared_library "${PROJECT_BINARY_DIR}/bobbin.dll")
  if(MINGW)
    list(APPEND archives libbobbin.dll.a)
  else()
    set(archives bobbin.lib bobbin.dll.lib)
  endif()
elseif(APPLE)
  set(cargo_library libbobbin.dylib)
  set(shared_library "${PROJECT_BINARY_DIR}/libbobbin.0.dylib")
else()
  set(cargo_library libbobbin.so)
  set(shared_library "${PROJECT_BINARY_DIR}/libbobbin.so.0")
  set(archive_command "${CMAKE_COMMAND}" -E env ${environment} sh packaging/localize-symbols.sh)
endif()
set(outputs "${shared_library}")
set(archive_steps "")
foreach(archive ${archives})
  list(APPEND outputs "${PROJECT_BINARY_DIR}/${archive}")
  list(APPEND archive_steps
    COMMAND ${archive_command} "${release_directory}/${archive}" "${PROJECT_BINARY_DIR}/${archive}")
endforeach()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.rs)

# Cargo skips link-time optimisation if it also has to build the rlib.
add_custom_command(
  OUTPUT ${outputs}
  COMMAND "${CMAKE_COMMAND}" -E env ${linker_variable}
    "${BOBBIN_CARGO}" rustc --release --locked --lib --crate-type cdylib,staticlib
    ${target_option} --target-dir "${BOBBIN_CARGO_TARGET_DIR}"
  COMMAND "${CMAKE_COMMAND}" -E copy "${release_directory}/${cargo_library}" "${shared_library}"
  ${archive_steps}
  DEPENDS ${sources} Cargo.toml Cargo.lock build.rs packaging/localize-symbols.sh
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMENT "Building bobbin with Cargo"
  USES_TERMINAL VERBATIM)
add_custom_target(bobbin_libraries ALL DEPENDS ${outputs})

include(bindings/cpp/cmake/bobbin-targets.cmake)
_bobbin_import_targets("${shared_library}" "${PROJECT_BINARY_DIR}" "${PROJECT_SOURCE_DIR}/include"
  GLOBAL)
add_dependencies(bobbin::bobbin bobbin_libraries)
add_dependencies(bobbin::static bobbin_libraries)
