// The consumers' way along K. Each `Math` has its `MainLoop` in one of these headers.
#pragma once

#include "gemmsmith/stages/sm90/loop_accumulate.cuh"
#include "gemmsmith/stages/sm90/loop_dequantize.cuh"
#include "gemmsmith/stages/sm90/loop_promote.cuh"
#include "gemmsmith/stages/sm90/loop_w4a8.cuh"
