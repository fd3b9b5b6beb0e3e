- func: twice(Tensor self) -> Tensor
  tags: pointwise
  autogen: twice.out
- func: unpack(Tensor blob, Tensor state) -> Tensor
- func: flat(Tensor self) -> Tensor
