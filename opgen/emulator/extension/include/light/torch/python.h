// torch's header of this name, less the bindings of `torch::nn`.
#pragma once
#include <torch/csrc/utils/pybind.h>
#include <torch/types.h>
