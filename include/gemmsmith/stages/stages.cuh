// All that a Hopper kernel of your own needs. docs/stages.md explains it.
#pragma once

#include "gemmsmith/stages/epilogue.cuh"
#include "gemmsmith/stages/launch.cuh"
#include "gemmsmith/stages/mainloop.cuh"
#include "gemmsmith/stages/reduce.cuh"
#include "gemmsmith/stages/roles.cuh"
