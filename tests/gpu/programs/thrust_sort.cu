// thrust_sort: Thrust algorithms, each of which allocates and frees its own scratch memory.
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>
#include <thrust/version.h>

#include "digest.h"

using namespace support;

namespace {

struct Scatter {
  __host__ __device__ unsigned operator()(unsigned index) const { return index * 2654435761U; }
};

}  // namespace

int main() {
  say("version Thrust " + std::to_string(THRUST_MAJOR_VERSION) + "." + std::to_string(THRUST_MINOR_VERSION) +
      "." + std::to_string(THRUST_SUBMINOR_VERSION));
  for (std::size_t count = 3; count < 50'000'000; count *= 7) {
    thrust::device_vector<unsigned> keys(count);
    thrust::tabulate(keys.begin(), keys.end(), Scatter{});
    thrust::sort(keys.begin(), keys.end());
    thrust::inclusive_scan(keys.begin(), keys.end(), keys.begin());
    digest_device("scan." + std::to_string(count), thrust::raw_pointer_cast(keys.data()), count);
  }
}
