# Defines bobbin::bobbin and bobbin::static, for both the installed package and FetchContent. The
# static library and the import libraries are in library_directory. Additional arguments are passed
# to add_library.
function(_bobbin_import_targets shared_library library_directory include_directory)
  add_library(bobbin::bobbin SHARED IMPORTED ${ARGN})
  set_target_properties(bobbin::bobbin PROPERTIES
    IMPORTED_LOCATION "${shared_library}"
    INTERFACE_INCLUDE_DIRECTORIES "${include_directory}")

  set(static_library libbobbin.a)
  if(WIN32)
    set(import_library libbobbin.dll.a)
    if(NOT MINGW)
      set(import_library bobbin.dll.lib)
      set(static_library bobbin.lib)
    endif()
    set(system_libraries ntdll userenv ws2_32 dbghelp)
    set_target_properties(bobbin::bobbin PROPERTIES
      IMPORTED_IMPLIB "${library_directory}/${import_library}")
  else()
    set(soname libbobbin.so.0)
    if(APPLE)
      set(soname @rpath/libbobbin.0.dylib)
    endif()
    set(system_libraries pthread dl m)
    set_target_properties(bobbin::bobbin PROPERTIES
      IMPORTED_SONAME "${soname}"
      INTERFACE_LINK_LIBRARIES pthread)
  endif()

  add_library(bobbin::static STATIC IMPORTED ${ARGN})
  set_target_properties(bobbin::static PROPERTIES
    IMPORTED_LOCATION "${library_directory}/${static_library}"
    INTERFACE_INCLUDE_DIRECTORIES "${include_directory}"
    INTERFACE_LINK_LIBRARIES "${system_libraries}")
endfunction()
