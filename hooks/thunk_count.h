// What thunks.cpp and trampolines.S must agree on.
#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): the assembler reads them too
#define HBMSHIM_THUNK_COUNT 512
#define HBMSHIM_THUNK_BYTES 32
// NOLINTEND(modernize-macro-to-enum)
