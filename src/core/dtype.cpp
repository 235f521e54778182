#include "gemmsmith/dtype.hpp"
