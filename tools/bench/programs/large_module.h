// A module with 256 MiB of variables. It has a file to itself, since a module is loaded as a whole.
#pragma once

void use_large_module();
