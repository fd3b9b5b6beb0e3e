# Every kernel began as the stub that `opgen generate` writes, and only its marked lines changed.

- func: embedding(Tensor weight, Tensor indices) -> Tensor
  derivatives:
    weight: embedding_backward(grad, indices, weight.size(0))

- func: embedding_backward(Tensor grad, Tensor indices, SymInt rows) -> Tensor

- func: softmax(Tensor self, int dim=-1) -> Tensor
  derivatives:
    self: softmax_backward(grad, result, dim)

- func: softmax_backward(Tensor grad, Tensor output, int dim) -> Tensor

- func: dropout(Tensor x, float p=0.5, Generator? generator=None) -> (Tensor y, Tensor mask)
  tags: [pointwise, nondeterministic_seeded]
  derivatives:
    x: dropout_backward(grad, mask, p)

- func: dropout_backward(Tensor grad, Tensor mask, float p) -> Tensor
  tags: pointwise
