// The whole host API.
#pragma once

#include "gemmsmith/buffer.hpp"
#include "gemmsmith/device.hpp"
#include "gemmsmith/dtype.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/features.hpp"
#include "gemmsmith/matmul.hpp"
#include "gemmsmith/norm.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/pack.hpp"
#include "gemmsmith/plan.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/quantize.hpp"
#include "gemmsmith/scales.hpp"
#include "gemmsmith/scheme.hpp"
#include "gemmsmith/solution.hpp"
#include "gemmsmith/table.hpp"
