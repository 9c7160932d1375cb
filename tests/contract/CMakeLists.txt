# Both programs use the driver API only, so the same binaries run on a card: see tests/gpu/test_contract.py.

add_library(contract_common STATIC common/partner.cpp)
target_link_libraries(contract_common PUBLIC test_support Threads::Threads)

add_executable(contract_tests
  contract.cpp description.cpp
  allocation_test.cpp query_test.cpp free_test.cpp capture_test.cpp digest_test.cpp lifetime_test.cpp ipc_test.cpp
  host_located_test.cpp remapping_test.cpp pool_test.cpp pool_block_test.cpp stream_order_test.cpp)
target_link_libraries(contract_tests PRIVATE contract_common)
target_compile_options(contract_tests PRIVATE -O0)
hbmshim_build_as_one_unit(contract_tests)

add_executable(differential_player
  player/main.cpp player/player.cpp player/memory_steps.cpp player/sharing_steps.cpp
  player/stream_ordered_steps.cpp)
target_link_libraries(differential_player PRIVATE contract_common)
target_compile_options(differential_player PRIVATE ${HBMSHIM_LIGHT_OPTIMISATION})
hbmshim_build_as_one_unit(differential_player)

function(add_simulator_run name check program)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on_simulator.sh
    ${check} $<TARGET_FILE:hbmshim> $<TARGET_FILE:${program}> ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/sim)
endfunction()

foreach(way driver sync ordered driver_pools)
  add_simulator_run(contract.${way} contract contract_tests ${way})
endforeach()
add_simulator_run(contract.differential differential differential_player 1 12000)
