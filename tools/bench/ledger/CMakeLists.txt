add_executable(ledger_bench main.cpp)
target_link_libraries(ledger_bench PRIVATE hbmshim_ledger)
set_target_properties(ledger_bench PROPERTIES OUTPUT_NAME hbmshim-ledger-bench)
