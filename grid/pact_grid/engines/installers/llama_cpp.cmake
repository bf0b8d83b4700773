# Included in llama.cpp's build. ggml, which does the arithmetic, keeps its full optimisation. The rest gets less,
# which shortens the build.
function(pact_optimise level)
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O${level}>)
  endforeach()
endfunction()

function(pact_optimise_less)
  # These run for every token: sampling, grammars and tokenizers.
  pact_optimise(2 llama)
  # These run for every request.
  pact_optimise(1 llama-common server-context)
  # These start the programs, move bytes, or read images and sound.
  pact_optimise(0 llama-server-impl cpp-httplib mtmd llama-quantize-impl llama-bench-impl llama-batched-bench-impl)
  file(GLOB once common/arg.cpp common/download.cpp common/hf-cache.cpp common/preset.cpp common/console.cpp
    tools/server/server-tools.cpp tools/server/server-mcp.cpp tools/server/server-realtime.cpp)
  set_source_files_properties(${once} DIRECTORY common tools/server PROPERTIES COMPILE_OPTIONS -O0
    SKIP_PRECOMPILE_HEADERS ON)

  # Most of the time that a small file takes goes to its headers, so they are read once.
  file(GLOB parsers common/parsers/*.cpp)
  set_source_files_properties(${parsers} DIRECTORY common PROPERTIES UNITY_GROUP parsers)
  set_target_properties(llama-common PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(target llama llama-common server-context mtmd)
    foreach(header algorithm filesystem fstream functional map memory regex set sstream string unordered_map vector)
      target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
    endforeach()
  endforeach()
endfunction()

cmake_language(DEFER CALL pact_optimise_less)
