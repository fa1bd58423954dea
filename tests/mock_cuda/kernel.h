/* Between the driver and a compiled kernel. This text also comes before every kernel's source, so it includes
 * nothing. */

typedef struct {
    unsigned x, y, z;
} MockIndex;

/* The thread that is running. */
typedef struct {
    MockIndex thread, block, block_size, grid_size;
    void (*barrier)(int site);
    unsigned long long (*shuffle)(int site, unsigned mask, unsigned long long bits, int distance);
    void (*fail)(int is_misaligned);
} MockThread;

typedef struct {
    unsigned offset, size;
    int is_pointer;
} MockParameter;

typedef struct {
    void (*run)(const void *parameters);
    MockThread *thread;
    char *shared_start, *shared_end;
    unsigned most_threads;
    unsigned parameter_bytes, parameter_count;
    const MockParameter *parameters;
} MockKernel;
