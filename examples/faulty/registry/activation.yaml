# In training all three forms fill `noise`, and none says so.
- func: rrelu_with_noise(Tensor self, Tensor noise, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False, Generator? generator=None) -> Tensor
  dispatch:
    CPU: rrelu
  tags: nondeterministic_seeded

- func: rrelu_with_noise_(Tensor(a!) self, Tensor noise, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False, Generator? generator=None) -> Tensor(a!)
  dispatch:
    CPU: rrelu_in_place
  tags: nondeterministic_seeded

- func: rrelu_with_noise.out(Tensor self, Tensor noise, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False, Generator? generator=None, *, Tensor(a!) out) -> Tensor(a!)
  dispatch:
    CPU: rrelu_into
  tags: nondeterministic_seeded
