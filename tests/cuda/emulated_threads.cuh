// CUDA's execution model in plain C, put in front of a module by the emulated driver. Each thread of
// a block is a coroutine that runs until its next barrier. Thread 0, which gathers results, goes
// first, so in a kernel that lacks a barrier it reads what is not yet written.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __CUDACC__
#define __global__
#define __device__
#define __shared__ static

enum { MAX_THREADS = 1024, STACK_SIZE = 1 << 16 };

static struct {
    unsigned x, y;
} threadIdx, blockIdx, blockDim, gridDim;

static struct {
    void (*kernel)(char *, unsigned long long);
    char *frames;
    unsigned long long frame_size;
    int finished, faulted;
} launched;

static ucontext_t scheduler, threads[MAX_THREADS];
static char stacks[MAX_THREADS][STACK_SIZE];

static void __syncthreads(void) { swapcontext(&threads[threadIdx.x], &scheduler); }
static void __trap(void) { launched.faulted = 1; }

static float __uint_as_float(unsigned bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static unsigned __float_as_uint(float value) {
    unsigned bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static void run_thread(void) {
    launched.kernel(launched.frames, launched.frame_size);
    launched.finished++;
}

static void run_block(void) {
    for (unsigned i = 0; i < blockDim.x; i++) {
        getcontext(&threads[i]);
        threads[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK_SIZE};
        threads[i].uc_link = &scheduler;
        makecontext(&threads[i], run_thread, 0);
    }
    for (launched.finished = 0; launched.finished == 0;)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
            swapcontext(&scheduler, &threads[threadIdx.x]);
    // Some threads wait at a barrier that the others never reach.
    launched.faulted |= launched.finished != blockDim.x;
}

int emulated_launch(void *kernel, unsigned blocks, unsigned sets, unsigned size, void **arguments) {
    launched.kernel = kernel;
    memcpy(&launched.frames, arguments[0], sizeof launched.frames);
    memcpy(&launched.frame_size, arguments[1], sizeof launched.frame_size);
    gridDim.x = blocks;
    blockDim.x = size;
    for (blockIdx.y = sets; blockIdx.y-- > 0;)
        for (blockIdx.x = blocks; blockIdx.x-- > 0;)
            run_block();
    return launched.faulted;
}
