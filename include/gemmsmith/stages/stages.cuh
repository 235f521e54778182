// All that a Hopper kernel of your own needs. docs/stages.md explains it.
#pragma once

#include "gemmsmith/stages/sm90/epilogue.cuh"
#include "gemmsmith/stages/sm90/launch.cuh"
#include "gemmsmith/stages/sm90/mainloop.cuh"
#include "gemmsmith/stages/sm90/reduce.cuh"
#include "gemmsmith/stages/sm90/roles.cuh"
