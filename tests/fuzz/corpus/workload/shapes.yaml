- in_dtype: bfloat16
  out_dtype: float32
  m: 8
  n: 1280
  k: 512
  transA: T
  transB: N
