// Stands in for CUB's classes for a warp and for a block.
// As in CUB, a block's threads meet in `TempStorage`, so its reuse without a barrier is a race.
#pragma once
#include "exchange.h"
#include "reduce.h"
#include "scan.h"
#include "sort.h"
