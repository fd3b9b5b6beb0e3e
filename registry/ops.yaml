- func: rrelu_with_noise(Tensor self, Tensor(b!) noise, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False, Generator? generator=None) -> Tensor
  tags: [nondeterministic_seeded, pointwise]
  dispatch:
    CPU: rrelu_with_noise_cpu
    CUDA: rrelu_with_noise_cuda
  autogen: rrelu_with_noise.functional, rrelu_with_noise.out, rrelu_with_noise_

- func: batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) running_mean, Tensor(b!) running_var, bool training=False, float momentum=0.1, float eps=1e-05) -> Tensor
  dispatch:
    CPU: batch_norm_cpu
    CUDA: batch_norm_cuda
    Meta: batch_norm_shape
  autogen: batch_norm.functional, batch_norm.out

# Destination first, as extensions write it. `.new` allocates `result`, and `.out` takes it as out=.
- func: fused_add_rms_norm(Tensor(a!) result, Tensor input, Tensor(b!) residual, Tensor weight, float eps=1e-06) -> ()
  dispatch:
    CPU: fused_add_rms_norm_cpu
    CUDA: fused_add_rms_norm_cuda
  autogen: fused_add_rms_norm.functional, fused_add_rms_norm.new, fused_add_rms_norm.out

- func: fused_sgd_(Tensor(a!)[] params, Tensor[] grads, Tensor(b!)[] momentum_buffers, *, float lr, float momentum=0.9, float weight_decay=0.0) -> ()
  dispatch:
    CPU: fused_sgd_cpu
    CUDA: fused_sgd_cuda
  autogen: fused_sgd

- func: masked_fill_(Tensor(a!) self, Tensor mask, Scalar value) -> Tensor(a!)
  tags: pointwise
  dispatch:
    CPU: masked_fill_cpu
    CUDA: masked_fill_cuda
  autogen: masked_fill, masked_fill.out
  derivatives:
    self: masked_fill(grad, mask, 0)

- func: rand(SymInt[] size, *, Generator? generator=None, ScalarType? dtype=None, Device? device=None) -> Tensor
  tags: nondeterministic_seeded
  dispatch:
    CPU: rand_cpu
    CUDA: rand_cuda
    Meta: rand_shape

- func: narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)
  dispatch:
    CPU, CUDA: narrow
