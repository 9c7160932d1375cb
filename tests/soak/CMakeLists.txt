# The soak. Its worker uses the driver API only, so the same binary runs on a card: see tests/gpu/soak_on_card.py.

add_executable(soak_worker
  worker/contents.cpp worker/crew.cpp worker/faults.cpp worker/forks.cpp worker/lane.cpp worker/main.cpp
  worker/offers.cpp worker/output.cpp worker/routes.cpp worker/vitals.cpp)
target_link_libraries(soak_worker PRIVATE preload_calls hbmshim_header Threads::Threads)
string(COMPARE NOTEQUAL "${HBMSHIM_SANITIZE}" "" sanitized)
target_compile_definitions(soak_worker PRIVATE SANITIZED=${sanitized})
# It calls the simulator's controls, which the real driver lacks, only on the simulator.
target_link_options(soak_worker PRIVATE LINKER:-z,lazy)
hbmshim_build_as_one_unit(soak_worker)
add_dependencies(soak_worker hbmshim hbmshim_command hbmshim_restless nvmlsim old_drivers preload_puppet)

add_test(NAME soak.brief COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/soak.py --seconds 3)
set_tests_properties(soak.brief PROPERTIES ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR})
if(NOT HBMSHIM_SANITIZE) # it runs nothing that is compiled
  add_test(NAME soak.checks COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/checks_test.py)
endif()
