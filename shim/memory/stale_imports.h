// A handle that stays open after its block was freed, as UCX's do, would keep the whole chunk on the card
// once the exporter has let go of it. A thread asks the exporters for such chunks, and puts host pages with
// the same contents behind the blocks that are still open, so that a late reader is not harmed either.
#pragma once

#include "shim/memory/imports.h"
#include "shim/work/contexts.h"

namespace hbmshim::memory {

struct Importer {
  Imports& imports;
  const AddressMap& addresses;
  const work::Contexts& contexts;
  work::Captures& captures;
  int device_count;
};

// Does nothing after the first call. No lock may be held.
void watch_for_stale_imports(const Importer& importer);

}  // namespace hbmshim::memory
