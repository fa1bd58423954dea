/* Enough of CUDA C for a C compiler. It comes after kernel.h and before a kernel's source. NVRTC has no
 * standard headers, so this has none either, and a name that CUDA lacks stays an error. */
// clang-format off

static MockThread mock_thread;
#define threadIdx (mock_thread.thread)
#define blockIdx (mock_thread.block)
#define blockDim (mock_thread.block_size)
#define gridDim (mock_thread.grid_size)
#define warpSize 32

#define __global__ static
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("mock_shared")))
extern char __start_mock_shared[] __attribute__((weak, visibility("hidden")));
extern char __stop_mock_shared[] __attribute__((weak, visibility("hidden")));

#define bool _Bool
#define true 1
#define false 0
typedef __SIZE_TYPE__ size_t;

/* Words that C has and C++ lacks. */
#pragma GCC poison _Generic _Static_assert _Alignas
#define restrict mock_restrict_is_not_a_keyword

#define MOCK_VECTORS(name, type)                                                                  \
    typedef struct __align__(2 * sizeof(type)) { type x, y; } name##2;                            \
    typedef struct __align__(sizeof(type) < 4 ? 4 * sizeof(type) : 16) { type x, y, z, w; } name##4; \
    static inline name##2 make_##name##2(type x, type y) { return (name##2){x, y}; }              \
    static inline name##4 make_##name##4(type x, type y, type z, type w) { return (name##4){x, y, z, w}; }
MOCK_VECTORS(char, signed char)
MOCK_VECTORS(uchar, unsigned char)
MOCK_VECTORS(short, short)
MOCK_VECTORS(ushort, unsigned short)
MOCK_VECTORS(int, int)
MOCK_VECTORS(uint, unsigned)
MOCK_VECTORS(longlong, long long)
MOCK_VECTORS(ulonglong, unsigned long long)
MOCK_VECTORS(float, float)
MOCK_VECTORS(double, double)

#define MOCK_CAST(from, to, value) (((union { from before; to after; }){.before = (value)}).after)
#define __float_as_uint(value) MOCK_CAST(float, unsigned, value)
#define __uint_as_float(value) MOCK_CAST(unsigned, float, value)
#define __float_as_int(value) MOCK_CAST(float, int, value)
#define __int_as_float(value) MOCK_CAST(int, float, value)
#define __double_as_longlong(value) MOCK_CAST(double, long long, value)
#define __longlong_as_double(value) MOCK_CAST(long long, double, value)

/* What the two PTX conversions become. */
#define MOCK_WIDEN(result, half) ((result) = (float)MOCK_CAST(unsigned short, _Float16, half))
#define MOCK_NARROW(result, value) ((result) = MOCK_CAST(_Float16, unsigned short, (_Float16)(value)))

#define __syncthreads() mock_thread.barrier(__COUNTER__)
#define __shfl_xor_sync(mask, value, distance)                                               \
    ({                                                                                       \
        union { unsigned long long bits; __typeof__(+(value)) number; } mock_lane = {0};     \
        mock_lane.number = (value);                                                          \
        mock_lane.bits = mock_thread.shuffle(__COUNTER__, mask, mock_lane.bits, distance);   \
        mock_lane.number;                                                                    \
    })

/* A thread is never interrupted, so these need no lock. */
#define atomicCAS(address, expected, value) __sync_val_compare_and_swap(address, expected, value)
#define atomicAdd(address, value) ({ __auto_type mock_at = (address); __auto_type mock_old = *mock_at; *mock_at += (value); mock_old; })
#define __threadfence() ((void)0)
#define __ldg(address) (*(address))

#define MOCK_UNARY(name) double name(double); float name##f(float);
#define MOCK_BINARY(name) double name(double, double); float name##f(float, float);
MOCK_UNARY(fabs) MOCK_UNARY(sqrt) MOCK_UNARY(cbrt) MOCK_UNARY(exp) MOCK_UNARY(exp2) MOCK_UNARY(expm1)
MOCK_UNARY(log) MOCK_UNARY(log2) MOCK_UNARY(log10) MOCK_UNARY(log1p) MOCK_UNARY(erf) MOCK_UNARY(erfc)
MOCK_UNARY(sin) MOCK_UNARY(cos) MOCK_UNARY(tan) MOCK_UNARY(asin) MOCK_UNARY(acos) MOCK_UNARY(atan)
MOCK_UNARY(sinh) MOCK_UNARY(cosh) MOCK_UNARY(tanh) MOCK_UNARY(floor) MOCK_UNARY(ceil) MOCK_UNARY(rint)
MOCK_UNARY(round) MOCK_UNARY(trunc)
MOCK_BINARY(pow) MOCK_BINARY(fmod) MOCK_BINARY(fmin) MOCK_BINARY(fmax) MOCK_BINARY(copysign)
MOCK_BINARY(atan2) MOCK_BINARY(hypot)
double fma(double, double, double);
float fmaf(float, float, float);
int abs(int);
long long llabs(long long);
void *memcpy(void *, const void *, size_t);
#define rsqrtf(value) (1 / sqrtf(value))
#define rsqrt(value) (1 / sqrt(value))
#define isnan(value) __builtin_isnan(value)
#define isinf(value) __builtin_isinf(value)
#define min(a, b) ({ __auto_type mock_a = (a); __auto_type mock_b = (b); mock_a < mock_b ? mock_a : mock_b; })
#define max(a, b) ({ __auto_type mock_c = (a); __auto_type mock_d = (b); mock_c > mock_d ? mock_c : mock_d; })

/* The compiler's checks of alignment and of array indices call these. */
__attribute__((used, visibility("hidden"))) void __ubsan_handle_type_mismatch_v1_abort(void *site, void *address)
{
    for (;;)
        mock_thread.fail(1);
}

__attribute__((used, visibility("hidden"))) void __ubsan_handle_out_of_bounds_abort(void *site, void *index)
{
    for (;;)
        mock_thread.fail(0);
}
