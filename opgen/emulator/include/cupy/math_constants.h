// Stands in for CuPy's header of this name.
#include "../math_constants.h"
