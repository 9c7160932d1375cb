#include "shim/driver/card.h"

#include "shim/driver/api.h"

namespace hbmshim::driver {

CUresult Card::reached_by(std::vector<CUdevice>& devices) const {
  devices = {ordinal};
  for (CUdevice other = 0; other < device_count; ++other) {
    int reachable = 0;
    if (other != ordinal) HBMSHIM_TRY(cuDeviceCanAccessPeer(&reachable, other, ordinal));
    if (reachable != 0) devices.push_back(other);
  }
  return CUDA_SUCCESS;
}

CUresult list_cards(std::vector<Card>& cards) {
  int count = 0;
  HBMSHIM_TRY(cuDeviceGetCount(&count));
  for (CUdevice ordinal = 0; ordinal < count; ++ordinal) {
    Card& card = cards.emplace_back(Card{ordinal, count});
    HBMSHIM_TRY(cuDeviceTotalMem_v2(&card.bytes, ordinal));
    HBMSHIM_TRY(cuDeviceGetUuid_v2(&card.uuid, ordinal));
    const int alignment = attribute(ordinal, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT);
    if (alignment > 0) card.pitch_alignment = alignment;
  }
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::driver
