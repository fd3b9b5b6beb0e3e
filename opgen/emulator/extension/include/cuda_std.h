// Stands in for libcu++, which is the standard library under another name.
#pragma once
#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <tuple>

#include <cuda_on_host.h>

namespace cuda {

namespace std { using namespace ::std; }

template <class = void> struct maximum { template <class T, class U> auto operator()(T a, U b) const { return a < b ? b : a; } };
template <class = void> struct minimum { template <class T, class U> auto operator()(T a, U b) const { return b < a ? b : a; } };

}  // namespace cuda
