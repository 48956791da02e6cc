# Tells a project that links an absent part why it is absent, where CMake would only say "not found".
# No target stands in for the part, since a project may test for it with if(TARGET). Instead, once
# the whole project has been read, its targets are searched for the part's name.

# `why` completes a sentence that starts with the part's name.
function(weft_part_is_absent part why)
  get_property(parts GLOBAL PROPERTY WEFT_ABSENT_PARTS)
  if(NOT parts AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL weft_explain_absent_parts "${CMAKE_SOURCE_DIR}")
  endif()
  if(NOT part IN_LIST parts)
    set_property(GLOBAL APPEND PROPERTY WEFT_ABSENT_PARTS ${part})
  endif()
  set_property(GLOBAL PROPERTY WEFT_WHY_ABSENT_${part} "${why}")
endfunction()

# An imported target is visible only in the folder that imported it, and that folder's subfolders.
function(weft_part_is_present part)
  set_property(GLOBAL APPEND PROPERTY WEFT_PRESENT_PARTS ${part})
endfunction()

function(weft_explain_absent_parts folder)
  get_property(absent GLOBAL PROPERTY WEFT_ABSENT_PARTS)
  get_property(present GLOBAL PROPERTY WEFT_PRESENT_PARTS)
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(part IN LISTS absent)
    if(part IN_LIST present OR TARGET weft::${part})
      continue()
    endif()
    get_property(why GLOBAL PROPERTY WEFT_WHY_ABSENT_${part})
    foreach(target IN LISTS targets)
      get_target_property(linked ${target} LINK_LIBRARIES)
      get_target_property(passed_on ${target} INTERFACE_LINK_LIBRARIES)
      if(weft::${part} IN_LIST linked)
        message(SEND_ERROR "weft::${part} ${why}\nThe target ${target} links it.")
      elseif(weft::${part} IN_LIST passed_on)
        # That is an error only if something links this target, and CMake then reports it.
        message(WARNING "weft::${part} ${why}\nThe target ${target} links it.")
      endif()
    endforeach()
  endforeach()
  get_property(subfolders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    weft_explain_absent_parts("${subfolder}")
  endforeach()
endfunction()
