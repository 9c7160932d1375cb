# Lowest layer first.
add_subdirectory(config)
add_subdirectory(base)
add_subdirectory(driver)
add_subdirectory(heap)
add_subdirectory(pool)
add_subdirectory(sharing)
add_subdirectory(runtime)
add_subdirectory(calls)
