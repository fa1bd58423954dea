import numpy as np

import compute_client

SOURCE = """op rms_norm(x: T[n, m], g: T[m]; eps = 1e-6) -> (y: T[n, m]) {
  power[i < n] = sum[k < m](x[i, k] * x[i, k]) / m
  y[i, j] = x[i, j] / sqrt(power[i] + eps) * g[j]
}"""
rms_norm = compute_client.connect().load(source=SOURCE)
print(rms_norm(np.array([[1.0, 7.0], [2.0, -2.0]]), np.array([1.0, 10.0]), eps=0.0))
