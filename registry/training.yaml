# Ops that a model trains through. Each formula under `derivatives` calls another op of the registry.

- func: gelu(Tensor self, bool approximate=False) -> Tensor
  tags: pointwise
  autogen: gelu.out, gelu_
  derivatives:
    self: gelu_backward(grad, self, approximate)

- func: gelu_backward(Tensor grad_output, Tensor self, bool approximate) -> Tensor
  tags: pointwise

- func: softmax(Tensor self, int dim=-1) -> Tensor
  autocast: float32
  autogen: softmax.out, softmax_
  derivatives:
    self: softmax_backward(grad, result, dim)

- func: softmax_backward(Tensor grad_output, Tensor output, int dim) -> Tensor

- func: rms_norm(Tensor x, Tensor weight, float eps=1e-06) -> (Tensor y, Tensor rstd)
  autogen: rms_norm.out
  output_differentiability: [true, false]
  derivatives:
    x, weight: rms_norm_backward(grad, x, weight, rstd)

- func: rms_norm_backward(Tensor grad, Tensor x, Tensor weight, Tensor rstd) -> (Tensor dx, Tensor dweight)
