# A project that fetches bobbin, or finds it in bobbin_DIR, and links one program with each library.
cmake_minimum_required(VERSION 3.16...4.0)
project(consumer LANGUAGES C)

if(bobbin_DIR)
  find_package(bobbin REQUIRED)
else()
  include(FetchContent)
  FetchContent_Declare(bobbin SOURCE_DIR "${PROJECT_SOURCE_DIR}/../../..")
  FetchContent_MakeAvailable(bobbin)
endif()

foreach(library bobbin static)
  add_executable(with_${library} ../../install/consumer.c)
  target_link_libraries(with_${library} PRIVATE bobbin::${library})
endforeach()

if(WIN32)
  add_custom_command(TARGET with_bobbin POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:bobbin::bobbin> $<TARGET_FILE_DIR:with_bobbin>)
endif()
