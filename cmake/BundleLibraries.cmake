# Runs at install time: copies the shared libraries that `programs` and `shared_objects` need to lib/rxhash. The C and
# C++ runtimes and the GPU driver are left to the machine that runs them, and librxhash has a rule of its own.

foreach(kind IN ITEMS programs shared_objects)
  foreach(file IN LISTS ${kind})
    if(NOT EXISTS ${file})
      list(REMOVE_ITEM ${kind} ${file})
    endif()
  endforeach()
endforeach()

if(programs OR shared_objects)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} LIBRARIES ${shared_objects} RESOLVED_DEPENDENCIES_VAR needed
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\\+\\+|cuda|rxhash)\\.so")
  # One file under the name that the loader asks for, so that the bundle survives a copy that drops links.
  foreach(library IN LISTS needed)
    file(REAL_PATH ${library} file)
    cmake_path(GET library FILENAME name)
    file(INSTALL DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/rxhash TYPE FILE RENAME ${name} MESSAGE_NEVER FILES ${file})
  endforeach()
endif()
