base: &base {n: 4096, k: &k 512}
shapes:
- {<<: *base, m: 8}
- {<<: [*base], m: *k}
