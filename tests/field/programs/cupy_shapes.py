"""Multiplies batches of 40 sizes by one matrix, as a server with varying batches does.

Known answer: the batch of 1152 rows comes 40 times as often as each of the others.
"""

import cupy as cp

BATCH_ROWS = range(64, 64 * 40 + 1, 64)
COMMON_ROWS = 1152
PRODUCTS = 5


def main() -> None:
    weights = cp.empty((256, 512), cp.float32)
    for rows in BATCH_ROWS:
        batch = cp.empty((rows, 256), cp.float32)
        products = 40 * PRODUCTS if rows == COMMON_ROWS else PRODUCTS
        for _ in range(products):
            cp.matmul(batch, weights)
    cp.cuda.Device().synchronize()
    print(f"multiplied {len(BATCH_ROWS)} shapes")


if __name__ == "__main__":
    main()
