// torch's header of this name, less the modules, optimizers and data loaders that few extensions use.
#pragma once
#include <torch/autograd.h>
#include <torch/cuda.h>
#include <torch/types.h>
#include <torch/utils.h>
#include <torch/version.h>
