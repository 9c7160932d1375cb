// A library that was built against a newer CUDA.
#include "tests/sim/cudasim.h"

double work(void) { return cuWorkOfTomorrow(0, 0, 0, 0, 0, 0, 0, 0, 0, 0); }
