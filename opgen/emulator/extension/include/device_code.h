// What nvcc gives every file before its first line, but for the runtime's functions.
#pragma once
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmath>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>

#include <cuda_on_host.h>
