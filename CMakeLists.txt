# If this build fails, pyproject.toml falls back on a package without the extensions.
cmake_minimum_required(VERSION 3.18...3.31)
project(specnest LANGUAGES C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

function(add_extension name sources)
  python_add_library(${name} MODULE src/specnest/_native/${sources}/module.c WITH_SOABI)
  target_compile_features(${name} PRIVATE c_std_11)
  # A fused multiply-add rounds once where NumPy rounds twice, and the bits must be NumPy's.
  target_compile_options(${name} PRIVATE $<IF:$<BOOL:${MSVC}>,/fp:precise,-ffp-contract=off>)
  target_include_directories(${name} PRIVATE src/specnest/_native/loops)
  target_link_libraries(${name} PRIVATE Python::NumPy $<$<BOOL:${UNIX}>:m>)
  install(TARGETS ${name} DESTINATION specnest/_native)
endfunction()

add_extension(_kernel kernel)
add_extension(_loops loops)
