// It takes the place of thousands of headers, which declare the kernels in `at::native`.
