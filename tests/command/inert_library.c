// Stands in for libhbmshim.so and for other preloads. A sanitized build of the real library cannot be loaded
// into the system's programs.
int inert_library_is_loaded = 1;
