/* cuBLAS's f32 product. Its default math mode has no TF32. */
#include "tests/gpu_check/peer.h"

typedef struct {
    CUBLAS_FUNCTIONS(LOADER_MEMBER)
    BlasHandle handle;
    CudaAddress a, b, c;
    int rows, columns, depth;
} Product;

static Status check(unsigned result, const char *call)
{
    return result ? status_error(STATUS_INTERNAL, "%s gave status %u", call, result) : OK;
}

/* Its matrices are column-major, so it is asked for the transpose: b a. */
static Status enqueue(void *work)
{
    const Product *product = work;
    const float one = 1, zero = 0;
    return check(product->cublasSgemm_v2(product->handle, CUBLAS_OP_N, CUBLAS_OP_N, product->columns,
                                         product->rows, product->depth, &one, (const float *)product->b,
                                         product->columns, (const float *)product->a, product->depth, &zero,
                                         (float *)product->c, product->columns),
                 "cublasSgemm");
}

static void finish(void *work)
{
    const Product *product = work;
    product->cublasDestroy_v2(product->handle);
}

static Status open_library(Arena *arena, int driver_version, Product *library)
{
    const LoaderSymbol symbols[] = {CUBLAS_FUNCTIONS(LOADER_SYMBOL)};
    for (int major = MAJOR_OF(driver_version);; major--) {
        Status status =
            loader_open(arena_format(arena, "libcublas.so.%d", major), true, symbols, COUNT_OF(symbols));
        if (!status || major <= OLDEST_CUDA)
            return status;
        status_free(status);
    }
}

Status peer_cublas(Peer *peer, const Array *a, const Array *b)
{
    Product *product = peer->work = NEW(peer->arena, Product);
    TRY(open_library(peer->arena, peer->driver.version, product));
    TRY(check(product->cublasCreate_v2(&product->handle), "cublasCreate"));
    peer->enqueue = enqueue;
    peer->finish = finish;
    TRY(check(product->cublasSetStream_v2(product->handle, peer->stream), "cublasSetStream"));

    product->rows = (int)a->shape[0];
    product->depth = (int)a->shape[1];
    product->columns = (int)b->shape[1];
    Array c = {.rank = 2, .shape = {product->rows, product->columns}};
    TRY(peer_put(peer, a, &product->a));
    TRY(peer_put(peer, b, &product->b));
    TRY(peer_put(peer, &c, &product->c));
    peer->answer = product->c;
    peer->answer_count = array_count(&c);
    return OK;
}
